# Sparse World Models: the three planners on one model. CEM and GD make a single plan.
env: wall
settings: {dynamics.model: vit, planner.cost: terminal}  # the paper's
grid:
  planner.name: [cem, gd, mpc]
presets:
  cpu: {seeds: [0, 1, 2]}
  paper: {env: [wall, maze, pusht], seeds: [0, 1, 2]}
