"""What the tests in `tests/gpu` share."""

from contextlib import contextmanager

import pytest
import torch

from swm_ray.config.resolve import resolve

CPU, GPU = torch.device("cpu"), torch.device("cuda")
MARKS = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")]


def configured(card, preset, settings=None):
    return resolve(card, settings=({"preset": preset} | (settings or {})).items())


@contextmanager
def no_host_sync():
    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode("default")


def joined(tensors):
    return torch.cat([tensor.detach().flatten().double().cpu() for tensor in tensors])


def error(name, found, wanted):
    """|found - wanted| / |wanted|. `pytest -rP` shows it."""
    found, wanted = joined([found]), joined([wanted])
    share = ((found - wanted).norm() / wanted.norm()).item()
    print(f"{name}: {share:.2g}")
    return share
