"""Each case has a process of its own, since the order of imports is what is tested."""

import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from swm_ray.envs import headless
from swm_ray.errors import RunError

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="EGL and OSMesa are Linux's")

RENDER = """
from swm_ray.envs.distracting import DistractingEnv
env = DistractingEnv("cartpole_balance", size=16, fast_render=True)
assert env.reset(seed=0)[0]["image"].std() > 0
print(env.protocol()["renderer"], os.environ.get("MUJOCO_GL"))
"""
ADAM = """
import torch
weight = torch.ones(1, requires_grad=True)
optimiser = torch.optim.Adam([weight])
weight.sum().backward()
optimiser.step()
assert weight.item() < 1
"""
# What `import ray.rllib` does. Without a screen, GLFW warns.
DM_CONTROL = """
with warnings.catch_warnings(action="ignore"):
    import dm_control.suite
"""


def run(script, **variables):
    unset = ("MUJOCO_GL", "PYOPENGL_PLATFORM", "DISPLAY")
    inherited = {name: value for name, value in os.environ.items() if name not in unset}
    child = subprocess.run(
        [sys.executable, "-c", f"import os, sys, warnings\n{script}"],
        env=inherited | variables | {"PYTHONPATH": os.pathsep.join(sys.path)},
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert (child.returncode, child.stderr) == (0, "")
    return child.stdout.split()


def test_it_renders_with_no_setting_then_trains_and_exits_quietly():
    assert run(RENDER + ADAM) == ["egl", "None"]


def test_osmesa_stands_in_for_a_broken_egl_even_after_dm_control_was_imported():
    assert run(DM_CONTROL + RENDER, MUJOCO_EGL_DEVICE_ID="999") == ["osmesa", "None"]


@pytest.mark.skipif(find_spec("triton") is None, reason="the crash needs triton")
def test_triton_loads_even_after_mesa():
    script = f"{DM_CONTROL}{RENDER}import triton"
    assert run(script, MUJOCO_GL="osmesa") == ["osmesa", "osmesa"]


def test_a_back_end_that_fails_is_named_with_the_remedy(monkeypatch):
    monkeypatch.setenv("MUJOCO_GL", "nonesuch")
    with pytest.raises(RunError, match=r"with nonesuch \(.*Unset MUJOCO_GL.*install libegl1"):
        headless.find_backend()


def test_refusals_come_before_any_slow_import(tmp_path):
    script = f"""
from swm_ray import InputError
from swm_ray.envs.atari import AtariEnv
from swm_ray.envs.control import ControlEnv
from swm_ray.envs.distracting import DistractingEnv
for make in (
    lambda: AtariEnv("nonesuch"),
    lambda: ControlEnv("nonesuch"),
    lambda: DistractingEnv("cheetah_run", size=0),
    lambda: DistractingEnv("cheetah_run", difficulty="nonesuch"),
    lambda: DistractingEnv("cheetah_run", backgrounds={str(tmp_path)!r}),
):
    try:
        make()
    except InputError:
        print("refused")
print(*sys.modules.keys() & ["ale_py", "cv2", "dm_control", "mujoco", "ray", "torch", "triton"])
"""
    assert run(script) == ["refused"] * 5
