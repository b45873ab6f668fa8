"""Train, evaluate and compare visual world models, on a laptop or a Ray cluster."""

from swm_ray.api import load, make_env
from swm_ray.errors import InputError

__version__ = "0.1.0"
__all__ = ["InputError", "__version__", "load", "make_env"]
