import json
import subprocess
import sys

import pytest

ABSENT = ("ray", "gymnasium", "mujoco", "dm_control", "ale_py", "mlflow", "cv2")
COMMAND = ["bench", "dreamer", "--preset", "smoke", "--repeats", "2", "--threads", "1", "--json"]


def bench(absent):
    """In a process of its own, since a benchmark sets its threads and its allocator."""
    script = f"""
import sys
sys.modules.update(dict.fromkeys({absent}))
from swm_ray.cli.main import main
sys.exit(main({COMMAND}))
"""
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
    return json.loads(ended.stdout)


@pytest.mark.slow
def test_without_ray_our_updates_are_timed_and_the_rest_is_null():
    result = bench(ABSENT)
    timings = result["timings"]
    assert timings.keys() == {"atc_off", "atc_on", "smoke_catch"}
    assert timings["atc_on"]["flops"] > timings["atc_off"]["flops"] > 0
    assert {result["speedup"], *result["figures"].values()} == {None}
    assert "ray is not installed" in result["notes"][0]


@pytest.mark.slow
def test_with_ray_the_speedups_are_ratios_of_medians_and_agents_take_steps():
    result = bench(())
    medians = {name: timing["median"] for name, timing in result["timings"].items()}
    assert result["speedup"] == pytest.approx(medians["rllib"] / medians["atc_off"])
    figures = result["figures"]
    assert figures["speedup_atc_on"] == pytest.approx(medians["rllib"] / medians["atc_on"])
    assert result["timings"]["rllib"]["flops"] > 0
    assert len(figures) == 4
    assert min(figures.values()) > 0
