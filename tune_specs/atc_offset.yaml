# Small Features Matter, section 5.5: the steps K from an anchor to its positive.
method: dreamer
settings: {model.small_objects: false}  # the paper's
env: catch_hard
grid:
  atc.offset: [4, 8, 12]
presets:
  cpu:
    seeds: [0, 1, 2]
    settings: {analysis.after_training: [ball]}
  paper:
    env: [atari/breakout, atari/krull, atari/ms_pacman]
    seeds: [0, 1, 2]
