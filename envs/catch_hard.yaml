# Catch with a ball of one pixel, among distractors of four. It falls for 28 steps, so that ATC has
# pairs at any of the paper's offsets.
env:
  name: catch_hard
  entry_point: swm_ray.envs.catch:CatchEnv
  kwargs: {ball: 1, distractors: 2, pace: 4}
dreamer:
  atc: {shift: 1}
presets:
  smoke:
    dreamer:
      train: {evaluate_episodes: 2}
  cpu:
    dreamer:
      model: {recurrent: 128, latents: 16, classes: 8, units: 128, cnn_depth: 16, bins: 63,
              learning_rate: 2.0e-3}
      atc: {projection: 64, predictor: 128, standardise: false}
      policy: {horizon: 8, entropy: 0.02, learning_rate: 5.0e-4}
      train: {steps: 30_000, prefill: 500, batch: 8, length: 16, ratio: 32, collect: 4,
              evaluate_every: 2000, evaluate_episodes: 50}
      eval: {episodes: 200, animations: 4}
      runtime: {threads: 1}
