"""Train, evaluate and compare visual world models, on a laptop or a Ray cluster."""

from swm_ray.api import load, make_env
from swm_ray.errors import InputError
from swm_ray.version import __version__

__all__ = ["InputError", "__version__", "load", "make_env"]
