# The same task with other colours, and actions that are turned and weaker.
env:
  entry_point: two_cameras:BallInBox
  camera: front,top
  kwargs: {ball: [40, 70, 200], walls: [200, 190, 150], speed: 0.04, turn: 60}
swm:
  eval: {success_distance: 0.05}
