# Sparse World Models, Table 7: the patches that the SAE trains on. Null is all.
# The smaller presets keep the paper's ratios of 1 to 10 to 50.
env: pusht
settings:
  dynamics.model: vit  # the paper's
  planner.cost: terminal  # the paper's
  analysis.after_training: [probes]
presets:
  smoke:
    grid: {sae.patches: [4, 40, 200, null]}
  cpu:
    seeds: [0, 1, 2]
    grid: {sae.patches: [2000, 20_000, 100_000, null]}
  paper:
    seeds: [0, 1, 2]
    grid: {sae.patches: [1_000_000, 10_000_000, 50_000_000, null]}
