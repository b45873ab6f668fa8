# Small Features Matter: pixel noise, with and without ATC.
method: dreamer
settings: {model.small_objects: false}  # the paper's
env: atari/breakout
grid:
  env.p_shift: [0.01, 0.05]
  atc.enabled: [true, false]
presets:
  cpu: {seeds: [0, 1, 2]}
  paper:
    env: [atari/asterix, atari/breakout, atari/ms_pacman]
    seeds: [0, 1, 2]
