# Small networks and few updates, for 64 x 64 frames on two cores.
model:
  recurrent: 256
  latents: 16
  classes: 16
  units: 256
  cnn_depth: 8
  vector_units: 128
  vector_layers: 2
  learning_rate: 1.0e-3
  reward_weight: 10.0
  stored_states: true
atc:
  projection: 128
  predictor: 256
  standardise: true
policy:
  horizon: 10
  starts: 8
  entropy: 3.0e-3  # a faster actor than the published one needs more, or it stops exploring
  replay_weight: 0.3
  learning_rate: 3.0e-4
train:
  steps: 8000
  prefill: 1000
  batch: 12
  length: 16
  ratio: 64
  recency: 1.0
  collect: 3
  evaluate_every: 1000
  evaluate_episodes: 1
eval:
  episodes: 10
