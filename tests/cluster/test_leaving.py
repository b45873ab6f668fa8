"""A driver outlives the Ray that it started."""

import subprocess
import sys

PROGRAM = """
import gc
import threading

from swm_ray.cluster.local import local_ray

def free_through_cycles(references):
    while references:
        cycle = [references.pop()]
        cycle.append(cycle)
        [[] for _ in range(5000)]  # enough new objects to start a collection

with local_ray():
    import ray

    references = [ray.put(0) for _ in range(5000)]
    threading.Thread(target=free_through_cycles, args=[references], daemon=True).start()
references.clear()
print("collects again:", gc.isenabled())
"""


def test_a_thread_that_collects_rays_garbage_does_not_end_the_driver_as_ray_stops():
    said = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True)
    assert "collects again: True" in said.stdout, said.stderr
