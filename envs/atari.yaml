# Atari100k on ALE, as atari/breakout.
member: game
env:
  name: atari
  entry_point: swm_ray.envs.atari:AtariEnv
dreamer:
  env: {action_repeat: 4, image_size: 64}
