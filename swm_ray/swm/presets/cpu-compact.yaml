# The cpu preset under the compact model. It holds nothing that is particular to one task.
data:
  episodes: 2000
  steps: 100
backbone:
  image_size: 84
  layer: 3
sae:
  steps: 1500
route:
  transitions: 2000  # only planner.cost=route and model.waypoints read it
dynamics:
  steps: 6000
  batch: 192
  learning_rate: 4.0e-3
  averaging: 0.995
  weight_decay: 0.05
  validate_every: 500
  history: 2
  rollout_steps: 2
  depth: 2
planner:
  cost: nearest
  proposal: learned
  max_replans: 10
  cem: {samples: 64, elites: 8, iterations: 4, spread: 0.3, hold: true}
  mppi: {samples: 64, iterations: 4, spread: 0.3, hold: true}
  gd: {steps: 20, optimiser: adam, learning_rate: 0.05, starts: 1}
  mpc: {execute: 1, on_time: true}
