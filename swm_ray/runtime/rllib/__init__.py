"""DreamerV3 with ATC as an RLlib algorithm on the new API stack."""

from swm_ray.envs.headless import load_triton

load_triton()  # every process that gets one of our classes runs this before it makes an optimiser
