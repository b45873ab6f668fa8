"""From a frame's codes to a few numbers, and back."""

from dataclasses import asdict, dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from swm_ray.sparse.codes import Visual, keep_top_k
from swm_ray.sparse.products import product
from swm_ray.swm.compact.mlp import ResidualMlp
from swm_ray.swm.compact.settings import CompressConfig
from swm_ray.swm.sae import SparseAutoencoder

_POINT_GAIN = 3.0  # brings places in [-1, 1] to a spread near 1
_FAINTEST = 1e-6  # of the first component's variance, below which one is rounding


@dataclass(frozen=True)
class CompressorSizes:
    rows: int
    columns: int
    channels: int
    top_k: int | None  # None for dense tokens
    components: int
    step_actions: int  # numbers in the actions of one model step
    views: int = 1  # cameras, which share the columns


class PatchComponents(nn.Module):
    """A fixed linear map from each patch's code to the principal components of its token."""

    table: Tensor
    offset: Tensor
    lift: Tensor
    base: Tensor

    def __init__(self, sizes: CompressorSizes) -> None:
        super().__init__()
        patches, self.top_k = sizes.rows * sizes.columns, sizes.top_k
        self.register_buffer("table", torch.zeros(sizes.channels, sizes.components))
        self.register_buffer("offset", torch.zeros(patches, sizes.components))
        self.register_buffer("lift", torch.zeros(sizes.components, sizes.channels))
        self.register_buffer("base", torch.zeros(patches, sizes.channels))

    def fit(
        self, visual: Visual, sae: SparseAutoencoder | None, kept: Tensor | None = None
    ) -> None:
        """To training frames [N, P, C], of whose units it reads the `kept` ones, or all.

        Each patch is centred on its own mean.
        Components are whitened halfway: faint ones hold the finest places, and the most noise.
        """
        directions = sae.decoder.T if sae else torch.eye(len(self.table))
        directions = directions if kept is None else directions * kept[:, None]
        tokens = product(visual, directions)
        mean = tokens.mean(dim=0)
        centred = (tokens - mean).flatten(0, 1).double()
        variances, axes = (one.flip(-1).float() for one in torch.linalg.eigh(centred.T @ centred))
        variances = (variances / len(centred))[: len(self.lift)]
        spreads = variances.clamp_min(_FAINTEST * variances[0] + 1e-12).sqrt()
        axes, gains = axes[:, : len(spreads)], (spreads * spreads.mean()).rsqrt()
        self.table.copy_(directions @ axes * gains)
        self.offset.copy_(mean @ axes * gains)
        back = (axes / gains).T
        self.lift.copy_(back @ sae.encoder.T if sae else back)
        self.base.copy_(functional.linear(mean, sae.encoder, sae.encoder_bias) if sae else mean)

    def forward(self, visual: Visual) -> Tensor:
        """[N, P, C] -> [N, P, components]."""
        return product(visual, self.table) - self.offset

    def codes(self, components: Tensor) -> Tensor:
        """What the SAE makes of the tokens that have these components."""
        activations = components @ self.lift + self.base
        return keep_top_k(activations, self.top_k) if self.top_k else activations


class FrameEncoder(nn.Module):
    """One network reads every patch, and its outputs are pooled with the patches' places.

    A flat layer over all patches would have to learn each object again at every place.
    Each camera is pooled into numbers of its own, so that a goal can leave some cameras out.
    """

    places: Tensor

    def __init__(self, config: CompressConfig, sizes: CompressorSizes) -> None:
        super().__init__()
        self.config, self.sizes = config, sizes
        patches, each, hidden = sizes.rows * sizes.columns, config.patch_width, config.hidden
        sides = (
            (2 * torch.arange(n) + 1) / n - 1 for n in (sizes.rows, sizes.columns // sizes.views)
        )
        self.register_buffer("places", torch.cartesian_prod(*sides).T, persistent=False)
        self.components = PatchComponents(sizes)
        self.read, self.refine = nn.Linear(sizes.components, each), nn.Linear(each, each)
        self.positions = nn.Parameter(torch.zeros(1, patches, each))
        self.point = nn.Linear(each, 3 * config.points)
        self.head = ResidualMlp(2 * config.points + 3 * each, hidden, config.width)

    def forward(self, visual: Visual) -> Tensor:
        """[N, P, C] -> [N, width], in float32 on any device: bf16 would blur the places."""
        with torch.autocast(self.places.device.type, enabled=False):
            return self.pool(self.components(visual))

    def pool(self, components: Tensor) -> Tensor:
        return self.gather(self.patches(components))

    def patches(self, components: Tensor) -> Tensor:
        """[N, P, components] -> [N views, P / views, patch_width]."""
        hidden = functional.silu(self.read(components) + self.positions)
        return self.by_camera(hidden + functional.silu(self.refine(hidden)))

    def by_camera(self, hidden: Tensor) -> Tensor:
        if self.sizes.views == 1:
            return hidden
        apart = hidden.unflatten(1, (self.sizes.rows, self.sizes.views, -1)).transpose(1, 2)
        return apart.flatten(2, 3).flatten(0, 1)

    def gather(self, hidden: Tensor) -> Tensor:
        points = _POINT_GAIN * soft_points(self.point(hidden), self.places)
        latents = self.head(torch.cat([points, moments(hidden, self.places)], dim=1))
        return latents.reshape(-1, self.sizes.views * self.config.width)


class Compressor(FrameEncoder):
    """With the networks that its losses need, and the way back to codes."""

    def __init__(self, config: CompressConfig, sizes: CompressorSizes) -> None:
        super().__init__(config, sizes)
        patches, each, hidden = sizes.rows * sizes.columns, config.patch_width, config.hidden
        width = config.width * sizes.views
        self.stand_in: FrameEncoder | None = None  # a robust one, which joins a loaded run
        self.predict_change = ResidualMlp(width + 2 * sizes.step_actions, hidden, width)
        self.infer_actions = ResidualMlp(2 * width + sizes.step_actions, each, sizes.step_actions)
        self.expand = ResidualMlp(width, hidden, hidden)
        self.drawn_positions = nn.Parameter(torch.randn(1, patches, hidden))
        self.draw = ResidualMlp(hidden, each, sizes.components)

    def stored_settings(self) -> dict[str, Any]:
        return {"config": self.config.model_dump(), "sizes": asdict(self.sizes)}

    def forward(self, visual: Visual) -> Tensor:
        return self.stand_in(visual) if self.stand_in else super().forward(visual)

    def unpool(self, latents: Tensor) -> Tensor:
        """[N, width] -> [N, P, components]."""
        return self.draw(functional.silu(self.expand(latents)[:, None] + self.drawn_positions))

    def codes(self, latents: Tensor) -> Tensor:
        """[N, width] -> [N, P, C]. What the latent leaves out is at its mean."""
        return self.components.codes(self.unpool(latents))


def soft_points(votes: Tensor, places: Tensor) -> Tensor:
    """The mean of the patches' votes for each of K points: [N, P, 3 K] and [2, P] -> [N, 2 K].

    A vote is a logit, and an offset from the patch's centre in half patches.
    """
    logits, *offsets = votes.chunk(3, dim=-1)
    shares, half = logits.softmax(dim=1), places.shape[1] ** -0.5
    voted = (centres[:, None] + half * one for centres, one in zip(places, offsets, strict=True))
    return torch.cat([(shares * one).sum(dim=1) for one in voted], dim=1)


def moments(features: Tensor, places: Tensor) -> Tensor:
    """Sums over the patches, plain and times either coordinate: [N, P, F] -> [N, 3 F]."""
    weights = functional.pad(places, (0, 0, 1, 0), value=1.0) * places.shape[1] ** -0.5
    return (weights @ features).flatten(1)
