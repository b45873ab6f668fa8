# Sparse World Models, Table 6: the number of active units.
env: wall
settings:
  dynamics.model: vit  # the paper's
  planner.cost: terminal  # the paper's
  analysis.after_training: [probes]
grid:
  sae.top_k: [32, 64, 128, 256]
presets:
  cpu: {seeds: [0, 1, 2]}
  paper:
    env: pusht
    seeds: [0, 1, 2]
    settings: {sae.patches: 10_000_000, sae.steps: 24_400}  # ten epochs over them
