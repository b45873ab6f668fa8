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
      fit: []
      data: {episodes: 3000, steps: 100, frame_stride: 5}
      compress: {steps: 9000}
  paper:
    swm:
      data: {episodes: 18_500, steps: 125}
      dynamics:
        steps: 5_775_000  # 100 epochs over 16,650 episodes of 111 windows
      planner:
        proprio_weight: 1.0
        mpc: {cem_iterations: 30}
