"""Finding CUDA's GPU in EGL's list. A stand-in plays the driver, since tests have no GPU."""

import os
import subprocess
from ctypes import CDLL, CFUNCTYPE, POINTER, c_int, c_ssize_t, c_uint, c_void_p, cast
from types import SimpleNamespace

import pytest
import torch

from swm_ray.envs import headless
from swm_ray.envs.egl_device import first_cuda_device


@pytest.mark.parametrize(("ordinals", "expected"), [([None, 1, 0], 2), ([None, None], None)])
def test_the_device_that_cuda_calls_zero(ordinals, expected):
    @CFUNCTYPE(c_uint, c_int, POINTER(c_void_p), POINTER(c_int))
    def listing(most, devices, count):
        for number in range(len(ordinals)):
            devices[number], count[0] = number + 1, number + 1
        return True

    @CFUNCTYPE(c_uint, c_void_p, c_int, POINTER(c_ssize_t))
    def asking(device, attribute, value):
        value[0] = ordinals[device - 1] or 0
        return attribute == 0x323A and ordinals[device - 1] is not None

    def address(name):
        return cast(asking if b"Attrib" in name else listing, c_void_p).value

    assert first_cuda_device(SimpleNamespace(eglGetProcAddress=address)) == expected


@pytest.mark.parametrize(("chosen", "expected"), [({}, "2"), ({"MUJOCO_EGL_DEVICE_ID": "7"}, "7")])
def test_a_worker_matches_its_own_gpu_unless_the_user_chose(monkeypatch, chosen, expected):
    monkeypatch.setattr(os, "environ", variables := dict(chosen))
    first = lambda *_, **__: SimpleNamespace(stdout=variables["CUDA_VISIBLE_DEVICES"][0])  # noqa: E731
    monkeypatch.setattr(subprocess, "run", first)
    for held in ("0,1,2", "2"):  # the driver, and then a worker that inherits its variables
        variables["CUDA_VISIBLE_DEVICES"] = held
        headless._render_on_own_gpu()
    monkeypatch.undo()
    assert variables["MUJOCO_EGL_DEVICE_ID"] == expected


@pytest.mark.skipif(torch.cuda.is_available(), reason="is about a machine with Mesa alone")
def test_mesa_has_none():
    assert first_cuda_device(CDLL("libEGL.so.1")) is None
