# Learns on two cores, from pixels alone. One of the files beside this adds the model's settings.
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
  optimiser: muon
  learning_rate: 3.0e-3
  warmup: 100
  clip: 1.0
  proprio: false
  standardise: true
planner:
  chunk: 128
  mpc: {cem_iterations: null}
