# PushT: a disc pushes a T-shaped block to the pose in the goal image.
env:
  name: pusht
  entry_point: swm_ray.envs.pusht:PushTEnv
swm:
  data:
    collector: pusht_pusher
presets:
  paper:
    swm:
      data: {episodes: 18_500, steps: 125}
      dynamics:
        steps: 5_775_000  # 100 epochs over 16,650 episodes of 111 windows
      planner:
        proprio_weight: 1.0
        mpc: {cem_iterations: 30}
