# Sparse World Models: dense tokens, whole codes and top-k codes, by planner and task.
env: [wall, maze, pusht]
settings: {dynamics.model: vit, planner.cost: terminal}  # the paper's
grid:
  dynamics.regime: [dense, full, topk]
  planner.name: [cem, gd, mpc]
presets:
  paper: {seeds: [0, 1, 2]}
