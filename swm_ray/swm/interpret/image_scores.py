"""How alike two batches of uint8 frames [N, height, width, 3] are, frame by frame."""

import warnings
import zipfile
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.torch import load_file
from skimage.metrics import structural_similarity

from swm_ray.errors import InputError
from swm_ray.swm.interpret.plan import LPIPS_KEY, NOT_VGG

Frames = NDArray[np.uint8]

_HIGHEST_PSNR = 100  # of equal frames, in place of infinity
_FRAMES_AT_ONCE = 16


def ssim(frames: Frames, truth: Frames) -> NDArray:
    """With the Gaussian window and constants of Wang et al. (2004)."""
    published = dict(gaussian_weights=True, sigma=1.5, use_sample_covariance=False)
    pairs = zip(frames, truth, strict=True)
    return np.array(
        [structural_similarity(*p, data_range=255, channel_axis=-1, **published) for p in pairs]
    )


def squared_error(frames: Frames, truth: Frames) -> NDArray:
    """The mean over pixels that span 0 to 1."""
    return np.square((frames.astype(np.float32) - truth) / 255).mean(axis=(1, 2, 3), dtype=float)


def psnr(frames: Frames, truth: Frames) -> NDArray:
    return -10 * np.log10(np.maximum(squared_error(frames, truth), 10 ** (-_HIGHEST_PSNR / 10)))


class Lpips:
    """Zhang et al. (2018) on VGG-16. Their package holds the linear heads, and not the network."""

    def __init__(self, file: Path, device: torch.device) -> None:
        import lpips

        with warnings.catch_warnings(), torch.random.fork_rng(devices=[]):
            warnings.simplefilter("ignore", UserWarning)  # of its old arguments to torchvision
            self.network = lpips.LPIPS(net="vgg", pnet_rand=True, verbose=False)
        try:
            pickled = file.suffix in (".pth", ".pt", ".bin") or zipfile.is_zipfile(file)
            given = torch.load(file, "cpu", weights_only=True) if pickled else load_file(file)
            # Its slices number their layers as torchvision's and timm's `features` do.
            layers = {
                key: f"features.{key.partition('.')[2]}" for key in self.network.net.state_dict()
            }
            self.network.net.load_state_dict({key: given[name] for key, name in layers.items()})
        except Exception:  # each reader has errors of its own
            raise InputError(f"{LPIPS_KEY}: {file} {NOT_VGG}") from None
        self.network.requires_grad_(False).to(device)
        self.device = device

    def __call__(self, frames: Frames, truth: Frames) -> NDArray:
        def parts(batch: Frames) -> list[torch.Tensor]:
            planes = torch.tensor(batch.copy(), device=self.device).permute(0, 3, 1, 2)
            return [part / 127.5 - 1 for part in planes.split(_FRAMES_AT_ONCE)]

        return torch.cat([*map(self.network, parts(frames), parts(truth))]).flatten().cpu().numpy()
