# Sparse World Models: the published CEM against the cheaper searches, on one model and one cost.
env: wall
settings: {eval.episodes: 100, eval.terminal_baseline: false, planner.mpc.cem_iterations: null}
variants:
  - planner.cem: {samples: 300, elites: 30, iterations: 10, keep: 0, hold: false, correlation: 0}
    planner.action_limit: null
  - planner.cem: {samples: 96, elites: 8, iterations: 5, keep: 3, hold: true, correlation: 0.3}
  - planner.cem: {samples: 32, elites: 5, iterations: 4, keep: 3, hold: true, correlation: 0.3}
  - planner.mpc.inner: mppi
presets:
  smoke: {settings: {eval.episodes: 2}}
