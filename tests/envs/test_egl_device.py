"""Finding CUDA's GPU in EGL's list. A stand-in plays the driver, since tests have no GPU."""

from ctypes import CDLL, CFUNCTYPE, POINTER, c_int, c_ssize_t, c_uint, c_void_p, cast
from types import SimpleNamespace

import pytest
import torch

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


@pytest.mark.skipif(torch.cuda.is_available(), reason="is about a machine with Mesa alone")
def test_mesa_has_none():
    assert first_cuda_device(CDLL("libEGL.so.1")) is None
