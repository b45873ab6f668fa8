"""Resizing as matrix products, which every ONNX runtime computes alike."""

import torch
from torch import Tensor
from torch.nn import functional


def by_area(frame: Tensor, size: tuple[int, int]) -> Tensor:
    """Any [height, width, C] -> whole values [*size, C], as an environment's frames are shrunk."""
    rows, columns = (_overlaps(frame.shape[axis], size[axis]) for axis in (0, 1))
    return (rows @ frame.permute(2, 0, 1).float() @ columns.T).permute(1, 2, 0).round()


def _overlaps(given: int, wanted: int) -> Tensor:
    """The share of each new pixel that each old one covers: [wanted, given]."""
    starts = torch.arange(given).float()
    step = (starts[-1] + 1) / wanted
    edges = torch.arange(wanted)[:, None] * step
    return ((edges + step).minimum(starts + 1) - edges.maximum(starts)).clamp_min(0) / step


def bilinear_weights(given: int, part: slice, wanted: int) -> Tensor:
    """What an antialiased resize of that part of a line does: [wanted, given]."""
    lines = torch.eye(given)[None, None, part]
    return functional.interpolate(lines, (wanted, given), mode="bilinear", antialias=True)[0, 0]
