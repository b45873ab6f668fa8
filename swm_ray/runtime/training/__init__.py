"""Training under Ray Train: the driver's side, the workers' loop, and their checkpoints."""
