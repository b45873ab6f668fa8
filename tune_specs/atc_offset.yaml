# Small Features Matter, section 5.5: the steps K from an anchor to its positive.
method: dreamer
env: catch
grid:
  atc.offset: [4, 8, 12]
presets:
  smoke:
    settings: {env.kwargs.grid: 16}  # episodes must outlast K
  cpu:
    seeds: [0, 1, 2]
    settings: {env.kwargs.grid: 16, env.kwargs.paddle: 2, train.length: 16, train.batch: 8}
  paper:
    env: [atari/breakout, atari/krull, atari/ms_pacman]
    seeds: [0, 1, 2]
