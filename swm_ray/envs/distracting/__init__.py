"""Our implementation of the Distracting Control Suite (Stone et al., 2021)."""

from swm_ray.envs.distracting.env import DIFFICULTIES, DistractingEnv

__all__ = ["DIFFICULTIES", "DistractingEnv"]
