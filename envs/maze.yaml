# PointMaze: a ball that forces push through a U-shaped corridor.
env:
  name: maze
  entry_point: swm_ray.envs.maze:MazeEnv
swm:
  data:
    collector: maze_legs
  analysis:
    shifts:
      looks:
        colour: {colours: {agent: darkviolet}}
        background: {background: clouds}
        light: {light: {brightness: 0.9, side: left}}
presets:
  cpu:
    swm:
      data: {episodes: 2400}
      backbone: {image_size: 28}
      dynamics: {model: vit, history: 2}  # one frame does not show the ball's velocity
      planner: {action_limit: 1.3}
  paper:
    swm:
      data: {collector: uniform, episodes: 2000, steps: 100}
      sae: {patches: 3_560_000, steps: 8700}  # ten epochs over a tenth of the data
      dynamics:
        steps: 483_750  # 100 epochs over 1,800 episodes of 86 windows
