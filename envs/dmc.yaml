# DeepMind Control from pixels, as dmc/cheetah_run.
member: task
env:
  name: dmc
  entry_point: swm_ray.envs.control:ControlEnv
dreamer:
  env: {action_repeat: 2, image_size: 64}
presets:
  smoke:
    dreamer:
      env: {kwargs: {fast_render: true}}
  cpu:
    dreamer:
      env: {kwargs: {fast_render: true}}
      model: {small_objects: true}
      policy: {entropy: 3.0e-4}
  paper:
    dreamer:
      train: {steps: 500_000, envs: 4, ratio: 512, prefill: 1280}
      eval: {episodes: 10}
