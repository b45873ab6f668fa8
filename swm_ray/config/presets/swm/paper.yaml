# The published sizes are the schema's defaults. This preset needs GPUs to finish.
sae:
  patches: 50_000_000
  steps: 122_000  # ten epochs over those patches
planner:
  chunk: 100
