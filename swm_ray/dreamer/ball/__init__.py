"""Whether a trained agent's latent state holds one small object."""
