"""All that touches Ray or MLflow. Importing this package alone imports neither."""
