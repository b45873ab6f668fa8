# Whether the model finds Breakout's ball, with and without our losses for small objects and ATC.
method: dreamer
env: atari/breakout
seeds: [0, 1, 2]
grid:
  model.small_objects: [true, false]
  atc.enabled: [true, false]
presets:
  cpu:
    settings: {train.steps: 20_000, train.evaluate_every: 5000, analysis.after_training: [ball]}
