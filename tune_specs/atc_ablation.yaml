# Small Features Matter, Figure 7: ATC's loss and its shift, each taken away.
# The shift reaches the ATC branch alone, so without the loss there is nothing to shift.
method: dreamer
settings:  # DreamerV3 as the paper ran it, without what `cpu` adds
  model: {small_objects: false, stored_states: false, dynamics_weight: 0.5, reward_weight: 1}
  policy: {starts: null, discount: 0.997, replay_weight: 0}
  train: {recency: 0}
env: catch_hard
variants:
  - {atc.enabled: true}
  - {atc.enabled: true, atc.shift: 0}
  - {atc.enabled: false}
presets:
  cpu:
    seeds: [0, 1, 2]
    settings: {analysis.after_training: [ball]}
  paper:
    env: [atari/alien, atari/asterix, atari/breakout, atari/krull, atari/ms_pacman]
    seeds: [0, 1, 2]
