# Catch with one continuous action. Its effect is a step function, which gives gradients through
# the dynamics little to follow, and the world model takes longer to learn it.
env:
  name: catch_continuous
  entry_point: swm_ray.envs.catch:CatchEnv
  kwargs: {continuous: true}
dreamer:
  atc: {shift: 1}
presets:
  cpu:
    dreamer:
      model: {recurrent: 128, latents: 8, classes: 8, units: 128, cnn_depth: 16, bins: 63,
              learning_rate: 2.0e-3}
      atc: {projection: 64, predictor: 128, standardise: false}
      policy: {horizon: 6, entropy: 3.0e-3, learning_rate: 5.0e-4, continuous_gradient: reinforce}
      train: {steps: 29_000, prefill: 500, batch: 16, length: 8, ratio: 32, collect: 4,
              evaluate_every: 1000, evaluate_episodes: 50}
      eval: {episodes: 200, animations: 4}
      runtime: {threads: 1}
