env:
  entry_point: two_cameras:BallInBox
  camera: front,top
swm:
  eval: {success_distance: 0.05}
