"""Prints EGL's number for the GPU that CUDA calls 0. It runs alone, as a GL library may crash.

EGL lists all of a machine's GPUs in an order of its own, and MuJoCo takes the first.
"""

from ctypes import CDLL, CFUNCTYPE, byref, c_char_p, c_int, c_ssize_t, c_uint, c_void_p
from typing import Any

_CUDA_DEVICE = 0x323A  # EGL_CUDA_DEVICE_NV
_MOST_DEVICES = 64


def first_cuda_device(egl: Any) -> int | None:
    egl.eglGetProcAddress.restype, egl.eglGetProcAddress.argtypes = c_void_p, [c_char_p]
    listing, asking = map(
        egl.eglGetProcAddress, (b"eglQueryDevicesEXT", b"eglQueryDeviceAttribEXT")
    )
    if not (listing and asking):
        return None
    devices, count, ordinal = (c_void_p * _MOST_DEVICES)(), c_int(), c_ssize_t()
    CFUNCTYPE(c_uint, c_int, c_void_p, c_void_p)(listing)(_MOST_DEVICES, devices, byref(count))
    ask = CFUNCTYPE(c_uint, c_void_p, c_int, c_void_p)(asking)
    for number, device in enumerate(devices[: count.value]):
        if ask(device, _CUDA_DEVICE, byref(ordinal)) and ordinal.value == 0:
            return number
    return None


if __name__ == "__main__":
    print(first_cuda_device(CDLL("libEGL.so.1")))
