"""DreamerV3 with ATC, for programs that use RLlib or Tune directly."""

from swm_ray.dreamer.rllib.algorithm import DreamerATC
from swm_ray.dreamer.rllib.config import DreamerATCConfig

__all__ = ["DreamerATC", "DreamerATCConfig"]
