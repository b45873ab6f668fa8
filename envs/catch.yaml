# A ball falls onto a paddle. `env.kwargs` takes grid, paddle, ball, distractors, pace and
# continuous.
env:
  name: catch
  entry_point: swm_ray.envs.catch:CatchEnv
dreamer:
  atc:
    shift: 1  # the paper's 4 of 64 pixels, on a frame of 16
presets:
  smoke:
    dreamer:
      train: {evaluate_episodes: 2}
  cpu:
    dreamer:
      model: {recurrent: 128, latents: 8, classes: 8, units: 128, cnn_depth: 16, bins: 63,
              learning_rate: 2.0e-3}
      atc: {projection: 64, predictor: 128, standardise: false}
      policy: {horizon: 6, entropy: 0.02, learning_rate: 5.0e-4}
      train: {steps: 16_000, prefill: 500, batch: 16, length: 8, ratio: 32, collect: 4,
              evaluate_every: 1000, evaluate_episodes: 50}
      eval: {episodes: 200, animations: 4}
      runtime: {threads: 1}  # these networks are too small to gain from more
