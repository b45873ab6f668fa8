"""DreamerV3 with ATC as an RLlib algorithm on the new API stack."""

from swm_ray.cluster.local import wait_passively
from swm_ray.envs.headless import load_triton

wait_passively()  # before RLlib loads torch
load_triton()  # every process that gets one of our classes runs this before it makes an optimiser
