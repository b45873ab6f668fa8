# The published sizes are the schema's defaults. This preset needs a GPU to finish.
runtime:
  checkpoint_seconds: 300
analysis:
  steps: 16_000
