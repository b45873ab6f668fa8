"""An environment's frames do not depend on what other renderers do in its process."""

import gc
import os
import subprocess
import sys
from itertools import product

import gymnasium as gym
import numpy as np
import pytest

from swm_ray import make_env
from swm_ray.dreamer.settings import DreamerEnvConfig
from swm_ray.envs.loading import build_env

SMALL = {"width": 32, "height": 32}


def filmed():
    return gym.wrappers.AddRenderObservation(
        gym.make("InvertedPendulum-v5", render_mode="rgb_array", **SMALL)
    )


MAKERS = {
    "rendered": lambda: make_env("gym:Reacher-v5", method="swm", **SMALL),
    "observed": lambda: build_env(DreamerEnvConfig(name="f", entry_point=f"{__name__}:filmed")),
    "control": lambda: make_env("dmc/cartpole_balance", image_size=32),
}


def frame(env):
    seen = env.reset(seed=0)[0]
    return seen["image"] if isinstance(seen, dict) else seen


@pytest.fixture(scope="module")
def alone():
    frames = {}
    for name, make in MAKERS.items():
        with make() as env:
            frames[name] = frame(env)
        del env
        gc.collect()
    assert all(picture.std() > 5 for picture in frames.values())
    return frames


@pytest.mark.parametrize(("kept", "other"), list(product(MAKERS, repeat=2)))
def test_another_environment_may_draw_be_closed_and_be_collected(alone, kept, other):
    with MAKERS[kept]() as env:
        for closes in (True, False):
            second = MAKERS[other]()
            for name, each in [(kept, env), (other, second)] * 2 + [(kept, env)]:
                assert np.array_equal(frame(each), alone[name])
            if closes:
                second.close()
                assert np.array_equal(frame(env), alone[kept])
            del second
            gc.collect()
            assert np.array_equal(frame(env), alone[kept])


def test_a_collection_in_the_middle_of_a_frame_waits(alone, monkeypatch):
    import mujoco

    update = mujoco.mjv_updateScene

    def update_then_allocate(*arguments):
        update(*arguments)
        if gc.isenabled():  # as any allocation may
            gc.collect()

    with MAKERS["rendered"]() as env:
        frame(garbage := MAKERS["control"]())
        holder = [garbage]
        holder.append(holder)
        gc.collect()
        del garbage, holder
        monkeypatch.setattr(mujoco, "mjv_updateScene", update_then_allocate)
        assert np.array_equal(frame(env), alone["rendered"])
    assert gc.isenabled()


@pytest.mark.parametrize("backend", ["", "osmesa"])
def test_open_environments_end_quietly_with_their_process(backend):
    script = f"""
from {__name__} import MAKERS, frame
envs, first = [], []
for name in ("control", "observed", "rendered", "observed"):
    envs.append(MAKERS[name]())
    first.append(frame(envs[-1]))
envs.pop().close()
assert all(seen.std() > 5 and (frame(env) == seen).all() for env, seen in zip(envs, first))
"""
    variables = {k: v for k, v in os.environ.items() if k not in ("MUJOCO_GL", "PYOPENGL_PLATFORM")}
    variables |= {"PYTHONPATH": os.pathsep.join(sys.path)}
    variables |= {"MUJOCO_GL": backend} if backend else {}
    child = subprocess.run(
        [sys.executable, "-c", script], env=variables, capture_output=True, text=True, timeout=300
    )
    assert (child.returncode, child.stderr) == (0, "")
