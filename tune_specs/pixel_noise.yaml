# Small Features Matter: pixel noise, with and without ATC.
method: dreamer
settings:  # DreamerV3 as the paper ran it, without what `cpu` adds
  model: {small_objects: false, stored_states: false, dynamics_weight: 0.5, reward_weight: 1}
  policy: {starts: null, discount: 0.997, replay_weight: 0}
  train: {recency: 0}
env: atari/breakout
grid:
  env.p_shift: [0.01, 0.05]
  atc.enabled: [true, false]
presets:
  cpu: {seeds: [0, 1, 2]}
  paper:
    env: [atari/asterix, atari/breakout, atari/ms_pacman]
    seeds: [0, 1, 2]
