# The published sizes are the schema's defaults. This preset needs GPUs to finish.
backbone:
  aspect: crop
sae:
  patches: 50_000_000
  steps: 122_000  # ten epochs over those patches
planner:
  chunk: 100
analysis: {training_clips: 1600, tasks: 50}
decoder: {steps: 50_000, batch: 32, learning_rate: 3.0e-4, warmup: 0, averaging: 0.0,
          validate_every: 1000, image_size: 224, channels: 384, blocks: 4, block_channels: 128}
