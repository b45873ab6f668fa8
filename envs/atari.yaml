# Atari100k on ALE, as atari/breakout.
member: game
spellings: [alien, amidar, assault, asterix, bank_heist, battle_zone, boxing, breakout,
  chopper_command, crazy_climber, demon_attack, freeway, frostbite, gopher, hero, jamesbond,
  kangaroo, krull, kung_fu_master, ms_pacman, pong, private_eye, qbert, road_runner, seaquest,
  up_n_down]
env:
  name: atari
  entry_point: swm_ray.envs.atari:AtariEnv
dreamer:
  env: {action_repeat: 4, image_size: 64}
presets:
  cpu:
    dreamer:
      model: {small_objects: true}
      policy: {starts: 12}
      # ATC's own share on Atari. With every frame shifted, it stays near chance at this budget.
      atc: {shift_share: 0.1}
