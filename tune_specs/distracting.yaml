# Small Features Matter: the three difficulties of Distracting Control, with and without ATC.
# For natural backgrounds, add the setting that `swm-ray dataset fetch davis` prints.
method: dreamer
settings:  # DreamerV3 as the paper ran it, without what `cpu` adds
  model: {small_objects: false, stored_states: false, dynamics_weight: 0.5, reward_weight: 1}
  policy: {starts: null, discount: 0.997, replay_weight: 0}
  train: {recency: 0}
env: distracting/cheetah_run
grid:
  env.difficulty: [easy, medium, hard]
  atc.enabled: [true, false]
presets:
  cpu: {seeds: [0, 1, 2]}
  paper: {seeds: [0, 1, 2]}
