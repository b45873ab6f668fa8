"""What `swm-ray analyse` measures inside a trained model."""
