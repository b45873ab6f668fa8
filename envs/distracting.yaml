# Distracting Control, as distracting/cheetah_run.
member: task
env:
  name: distracting
  entry_point: swm_ray.envs.distracting:DistractingEnv
dreamer:
  env: {action_repeat: 2, image_size: 64, difficulty: easy, dynamic: true}
presets:
  smoke:
    dreamer:
      env: {kwargs: {fast_render: true}}
  cpu:
    dreamer:
      env: {kwargs: {fast_render: true}}
      policy: {entropy: 3.0e-4}
  paper:
    dreamer:
      train: {steps: 500_000, envs: 4, ratio: 512, prefill: 1280}
      eval: {episodes: 10}
