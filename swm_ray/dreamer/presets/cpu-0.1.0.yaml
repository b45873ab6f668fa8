# What `cpu` gave in 0.1.0, where it now differs. Runs and checkpoints of that release keep these.
usual:
  model.dynamics_weight: 0.5
  model.reward_weight: 1.0
  model.small_objects: false
  model.stored_states: false
  policy.discount: 0.997
  policy.entropy: 3.0e-3
  policy.learning_rate: 1.0e-4
  policy.replay_weight: 0.0
  policy.starts: null
  train.batch: 8
  train.collect: 4
  train.length: 24
  train.ratio: 48
  train.recency: 0.0
# The cards that gave other values.
catch: &catch
  policy.entropy: 0.02
  policy.learning_rate: 5.0e-4
  train.batch: 16
  train.length: 8
  train.ratio: 32
catch_continuous: {<<: *catch, policy.entropy: 3.0e-3}
catch_hard: {<<: *catch, train.batch: 8, train.length: 16}
