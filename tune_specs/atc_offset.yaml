# Small Features Matter, section 5.5: the steps K from an anchor to its positive.
method: dreamer
settings:  # DreamerV3 as the paper ran it, without what `cpu` adds
  model: {small_objects: false, stored_states: false, dynamics_weight: 0.5, reward_weight: 1}
  policy: {starts: null, discount: 0.997, replay_weight: 0}
  train: {recency: 0}
env: catch_hard
grid:
  atc.offset: [4, 8, 12]
presets:
  cpu:
    seeds: [0, 1, 2]
    settings: {analysis.after_training: [ball]}
  paper:
    env: [atari/breakout, atari/krull, atari/ms_pacman]
    seeds: [0, 1, 2]
