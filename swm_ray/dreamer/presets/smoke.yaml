# Seconds of compute through every real component. It learns nothing useful.
model:
  recurrent: 16
  latents: 4
  classes: 4
  units: 16
  layers: 1
  cnn_depth: 2
  vector_units: 16
  vector_layers: 1
  learning_rate: 1.0e-3
atc:
  projection: 8
  predictor: 16
policy:
  horizon: 3
train:
  steps: 300
  prefill: 128
  batch: 4
  length: 16
  ratio: 8
  collect: 4
  log_every: 50
  evaluate_every: 150
  evaluate_episodes: 0
eval:
  episodes: 2
runtime:
  compile: false
  threads: 1  # these networks are too small to gain from more
analysis:
  steps: 300
