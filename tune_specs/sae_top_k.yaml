# Sparse World Models, Table 6: the number of active units.
env: wall
grid:
  sae.top_k: [32, 64, 128, 256]
presets:
  cpu: {seeds: [0, 1, 2]}
  paper: {env: pusht, seeds: [0, 1, 2]}
