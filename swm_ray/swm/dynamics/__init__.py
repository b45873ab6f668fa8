"""Models that predict the next frame's latent."""
