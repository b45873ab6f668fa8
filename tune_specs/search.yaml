# Sparse World Models: the published CEM against the cheaper searches, on one model and one cost.
env: wall
settings: {eval.episodes: 100, eval.terminal_baseline: false, planner.mpc.cem_iterations: null}
variants:
  - planner.cem:
      samples: 300
      elites: 30
      iterations: 10
      spread: 1
      keep: 0
      result: mean
      hold: false
      correlation: 0
    planner.action_limit: null
  - planner.cem: {samples: 56, elites: 8, iterations: 8}
  - planner.cem: {samples: 24, elites: 5, iterations: 6}
  - planner.mpc.inner: mppi
presets:
  smoke: {settings: {eval.episodes: 2}}
