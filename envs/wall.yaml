# A dot must reach a goal in the other of two rooms.
env:
  name: wall
  entry_point: swm_ray.envs.wall:WallEnv
swm:
  data:
    collector: wall_legs
  analysis:
    shifts:
      looks:
        colour: {colours: {agent: darkviolet}}
        background: {background: clouds}
        light: {light: {brightness: 0.9, side: left}}
presets:
  cpu:
    swm:
      data: {episodes: 1600}
      backbone:
        image_size: 28  # on Wall, 2 x 2 patches plan better than 3 x 3 or 4 x 4
      dynamics: {model: vit, steps: 3500}
      planner:
        cem: {samples: 56, iterations: 8, result: mean, spread: 0.5, correlation: 0}
  paper:
    swm:
      data: {collector: wall_walk, episodes: 1920, steps: 50}
      sae: {patches: 1_920_000, steps: 4700}  # ten epochs over a tenth of the data
      dynamics:
        steps: 194_400  # 100 epochs over 1,728 episodes of 36 windows
      planner:
        proprio_weight: 1.0
