# Small Features Matter: the 26 games of Atari100k, with and without ATC.
method: dreamer
settings:  # DreamerV3 as the paper ran it, without what `cpu` adds
  model: {small_objects: false, stored_states: false, dynamics_weight: 0.5, reward_weight: 1}
  policy: {starts: null, discount: 0.997, replay_weight: 0}
  train: {recency: 0}
env: [atari/alien, atari/amidar, atari/assault, atari/asterix, atari/bank_heist, atari/battle_zone,
  atari/boxing, atari/breakout, atari/chopper_command, atari/crazy_climber, atari/demon_attack,
  atari/freeway, atari/frostbite, atari/gopher, atari/hero, atari/jamesbond, atari/kangaroo,
  atari/krull, atari/kung_fu_master, atari/ms_pacman, atari/pong, atari/private_eye, atari/qbert,
  atari/road_runner, atari/seaquest, atari/up_n_down]
seeds: [0, 1, 2]
grid:
  atc.enabled: [true, false]
