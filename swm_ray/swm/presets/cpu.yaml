# Learns on two cores, from pixels alone.
data:
  episodes: 800
  steps: 75
  frame_stride: 5
backbone:
  image_size: 56
sae:
  steps: 800
  batch: 256
  learning_rate: 6.0e-4  # at three times this, a fifth of the units die
  warmup: 50
  averaging: 0.98
  view_frames: 512
  view_batch: 64
  log_every: 20
  validate_every: 200
dynamics:
  steps: 2500
  batch: 96
  optimiser: muon
  learning_rate: 3.0e-3
  warmup: 100
  averaging: 0.993
  clip: 1.0
  validate_every: 250
  history: 1
  width: 96
  depth: 2
  heads: 4
  head_width: 32
  mlp_width: 256
  dropout: 0.0
  action_width: 32
  proprio: false
  standardise: true
planner:
  chunk: 128
  cost: route
  action_limit: 2.0
  cem: {samples: 96, elites: 8, iterations: 5, keep: 3, result: best, hold: true, correlation: 0.3}
  mppi: {samples: 96, iterations: 5, hold: true, correlation: 0.3}
  gd: {steps: 40, optimiser: adam, learning_rate: 0.2, starts: 8, hold: true, correlation: 0.3}
  mpc: {cem_iterations: null}
eval:
  terminal_baseline: true
