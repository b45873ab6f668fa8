# Seconds of compute through every real component. It learns nothing useful.
data:
  episodes: 12
  steps: 25
  frame_stride: 5
  holdout: 0.25
  shard_episodes: 4
backbone:
  image_size: 28
sae:
  steps: 20
  batch: 64
  learning_rate: 2.0e-3
  averaging: 0.5
  view_frames: 16
  view_batch: 16
  log_every: 2
  validate_every: 10
route:
  landmarks: 32
compress: {steps: 20, batch: 16, warmup: 0, averaging: 0.5, log_every: 2, validate_every: 10}
proposal: {steps: 20, batch: 16, warmup: 0, averaging: 0.5, log_every: 2, validate_every: 10}
robust: {looks: 2, steps: 20, batch: 16, warmup: 0, averaging: 0.5, log_every: 2, validate_every: 10}
rounds: {compress_steps: 10, steps: 10}
subgoals: {steps: 20, batch: 16, warmup: 0, averaging: 0.5, log_every: 2, validate_every: 10}
dynamics:
  optimiser: muon
  steps: 20
  batch: 8
  learning_rate: 2.0e-3
  averaging: 0.5
  log_every: 2
  validate_every: 10
  history: 2
  width: 32
  depth: 1
  heads: 2
  head_width: 16
  mlp_width: 64
  proprio: false
  standardise: true
planner:
  max_replans: 2
  cost: route
  cem: {samples: 16, elites: 4, iterations: 2, keep: 2, hold: true}
  mppi: {samples: 16, iterations: 2, hold: true}
  gd: {steps: 3, optimiser: adam, learning_rate: 0.2, starts: 2, correlation: 0.9}
  mpc: {cem_iterations: null}
eval:
  episodes: 4
  terminal_baseline: true
  animations: 2
analysis:
  tasks: 1
  probes: {components: 16, iterations: 20}
  ssim: {windows: 8, horizon: 3, lpips_weights: null}
decoder: {steps: 10, batch: 8, warmup: 0, averaging: 0.5, log_every: 2, validate_every: 5,
          image_size: 32, channels: 8, blocks: 1, block_channels: 4}
