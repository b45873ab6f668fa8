"""How often a channel is among the strongest of both a frame and its prediction (A.8)."""

from typing import Any

import torch
from torch import Tensor

from swm_ray.storage.finding import Finding
from swm_ray.swm.interpret.study import NO_BASELINE, Study
from swm_ray.swm.interpret.units import fewest_holding

_WINDOWS = 2000


def strongest(visual: Tensor, top_k: int) -> Tensor:
    """Whether a channel is among its patch's k largest in size. A zero never is."""
    values, indices = visual.abs().topk(top_k, dim=-1)
    return torch.zeros_like(visual, dtype=torch.bool).scatter_(-1, indices, values > 0)


def overlap_counts(given: Tensor, predicted: Tensor, top_k: int) -> Tensor:
    """The histogram over channels: [N, P, C] and [N, P, C] -> [C]."""
    return (strongest(given, top_k) & strongest(predicted, top_k)).sum(dim=(0, 1))


def overlap(study: Study) -> Finding:
    """The histogram of each model in its own space, and how peaked it is."""
    clips, windows = study.held_out, study.windows(1, _WINDOWS)
    top_k = min(study.config.sae.top_k, *(space.channels for space in study.predicting.values()))
    numbers: dict[str, Any] = {"top_k": top_k, "frames": len(windows.rows), "dense": NO_BASELINE}
    arrays = {}
    for name, space in study.predicting.items():
        counts = torch.zeros(2, space.channels, device=space.device)
        for part in windows.parts(max(2, space.at_once)):
            given, predicted = space.read(clips, part.rows), space.imagine(clips, part)[:, 0]
            counts[0] += overlap_counts(given, predicted, top_k)
            counts[1] += overlap_counts(given.roll(1, dims=0), predicted, top_k)
        frequencies = counts / (len(windows.rows) * space.patches)
        share, shuffled = (frequencies.sum(dim=1) / top_k).tolist()
        half = len(fewest_holding(counts[0], 0.5))
        numbers[name] = {
            "share": share,
            "shuffled": shuffled,
            "chance": top_k / space.channels,
            "channels": space.channels,
            "channels_for_half": half,
            "share_of_channels_for_half": half / space.channels,
        }
        arrays[name] = frequencies[0].cpu().numpy()
    return Finding(numbers, arrays)
