# The cpu preset under the ViT, or under a user's own dynamics.
data:
  episodes: 800
  steps: 75
  frame_stride: 5
backbone:
  image_size: 56
dynamics:
  steps: 2500
  batch: 96
  averaging: 0.993
  validate_every: 250
  history: 1
  width: 96
  depth: 2
  heads: 4
  head_width: 32
  mlp_width: 256
  dropout: 0.0
  action_width: 32
planner:
  cost: route
  action_limit: 2.0
  cem: {samples: 96, elites: 8, iterations: 5, keep: 3, result: best, hold: true, correlation: 0.3}
  mppi: {samples: 96, iterations: 5, hold: true, correlation: 0.3}
  gd: {steps: 40, optimiser: adam, learning_rate: 0.2, starts: 8, hold: true, correlation: 0.3}
eval:
  terminal_baseline: true
