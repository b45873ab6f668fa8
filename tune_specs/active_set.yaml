# Sparse World Models: the active-set loss as printed (0), and with our penalty on inactive units.
env: [wall, maze]
settings: {dynamics.model: vit, planner.cost: terminal}  # the paper's
grid:
  dynamics.inactive_weight: [0, 1]
presets:
  paper: {env: [wall, maze, pusht], seeds: [0, 1, 2]}
