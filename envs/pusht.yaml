# PushT: a disc pushes a T-shaped block to the pose in the goal image.
env:
  name: pusht
  entry_point: swm_ray.envs.pusht:PushTEnv
swm:
  data:
    collector: pusht_pusher
  analysis:
    probes: {position: [2, 3]}  # the block's
    shifts:
      looks:
        colour: {colours: {agent: darkviolet}}
        background: {background: clouds}
        light: {light: {brightness: 0.9, side: left}}
presets:
  cpu:
    swm:
      data: {episodes: 1600, steps: 100}
      dynamics: {steps: 4000, batch: 48, carry: true}
      # A wide or long search finds this small model's errors, and knocks the block away.
      planner:
        horizon: 3
        effort_weight: 0.1
        cem: {samples: 64, elites: 8, iterations: 4, spread: 0.5}
        mpc: {execute: 1}
  paper:
    swm:
      data: {episodes: 18_500, steps: 125}
      dynamics:
        steps: 5_775_000  # 100 epochs over 16,650 episodes of 111 windows
      planner:
        proprio_weight: 1.0
        mpc: {cem_iterations: 30}
