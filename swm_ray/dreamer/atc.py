"""Augmented Temporal Contrast (Eq. 1)."""

import copy
from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn
from torch.nn import functional

from swm_ray.dreamer.inputs import DreamerStep, Observations
from swm_ray.dreamer.layers import follow
from swm_ray.dreamer.networks import ObservationEncoder
from swm_ray.dreamer.settings import AtcConfig
from swm_ray.dreamer.small_objects import StillScene
from swm_ray.training.objective import Loss, Workers

if TYPE_CHECKING:
    from swm_ray.dreamer.model import Dreamer


def random_shift(
    images: Tensor, pixels: int, share: float = 1.0, background: StillScene | None = None
) -> Tensor:
    """Move a share of [..., height, width, channels] images up, down, left or right. Edges fill."""
    moves = _random_moves(images, pixels, share)
    if share == 1 or not images.is_cpu:  # a GPU needs fixed shapes
        return _shift(images, moves, background)
    moved = moves.any(dim=-1)
    return images.index_put((moved,), _shift(images[moved], moves[moved], background))


def _random_moves(images: Tensor, pixels: int, share: float) -> Tensor:
    """Each image's move along its rows and its columns: [..., 2]."""
    shape = (*images.shape[:-3], 1)
    direction = torch.randint(4, shape, device=images.device)
    distance = pixels * (2 * (direction % 2) - 1)
    if share < 1:
        distance = distance * (torch.rand(shape, device=images.device) < share)
    return distance * torch.cat([direction < 2, direction >= 2], dim=-1)


def _shift(images: Tensor, moves: Tensor, background: StillScene | None = None) -> Tensor:
    if background:  # it stays in place, where the encoder subtracts it
        still = background.levels()
        return (_shift(images - still, moves) + still).clamp(0, 255).byte()
    flat = images.reshape(-1, *images.shape[-3:])
    count, height, width, _ = flat.shape
    down, across = moves.reshape(count, 2).chunk(2, dim=1)
    rows = torch.arange(height, device=images.device) + down
    columns = torch.arange(width, device=images.device) + across
    frame = torch.arange(count, device=images.device)[:, None, None]
    source = (frame * height + rows.clamp(0, height - 1)[:, :, None]) * width
    source = source + columns.clamp(0, width - 1)[:, None, :]
    return flat.flatten(0, 2).index_select(0, source.flatten()).view(images.shape)


def same_episode(first: Tensor, offset: int) -> Tensor:
    """Whether steps t and t + offset lie in one episode: [B, T] -> [B, T - offset]."""
    episode = first.cumsum(dim=1)
    return episode[:, offset:] == episode[:, :-offset]


def standardise(embeddings: Tensor, workers: Workers, size: int) -> Tensor:
    """Each feature to zero mean over `size` sequences, and all together to unit variance.

    Where frames are nearly alike, the logits otherwise barely differ and ATC starts very slowly.
    """
    count = size * embeddings.shape[1]
    centred = embeddings - workers.total(embeddings.float().sum(dim=(0, 1))) / count
    variance = workers.total(centred.square().mean(dim=-1).sum()) / count
    return centred * (variance + 1e-8).rsqrt()


def contrast(
    predictions: Tensor, positives: Tensor, first_row: int, negatives: str
) -> tuple[Tensor, Tensor]:
    """Logits [rows, steps, candidates], and the place [rows, steps] of each pair's own positive.

    `positives` is the whole batch [B, steps, width], and `predictions` its rows from `first_row`.
    """
    count, steps, _ = predictions.shape
    row = torch.arange(first_row, first_row + count, device=predictions.device)[:, None]
    step = torch.arange(steps, device=predictions.device)
    if negatives == "sequence":
        return predictions @ positives[first_row : first_row + count].mT, step.expand(count, -1)
    if negatives == "time":
        return torch.einsum("rtw,btw->rtb", predictions, positives), row.expand(-1, steps)
    return predictions @ positives.flatten(0, 1).T, row * steps + step


class Atc(nn.Module):
    """The projection, predictor and matrix W, with targets that follow the online networks."""

    def __init__(self, config: AtcConfig, encoder: ObservationEncoder) -> None:
        super().__init__()
        self.config = config
        width = config.projection or encoder.width
        self.projection = nn.Linear(encoder.width, width) if config.projection else nn.Identity()
        self.predictor = None
        if units := config.predictor:
            self.predictor = nn.Sequential(
                nn.Linear(width, units), nn.ReLU(), nn.Linear(units, width)
            )
        self.matrix = nn.Linear(width, width, bias=False) if config.bilinear else nn.Identity()
        self.target_encoder = copy.deepcopy(encoder).requires_grad_(False)
        self.target_projection = copy.deepcopy(self.projection).requires_grad_(False)

    def forward(self, model: "Dreamer", step: DreamerStep) -> Loss:
        """This worker's part of the global batch's loss and accuracy."""
        encoder, (batch, embeddings, _, workers, size) = model.world.encoder, step
        config, offset = self.config, self.config.offset
        earlier = batch.observations.steps(slice(-offset))
        anchors = self._anchors(encoder, earlier, embeddings[:, :-offset])
        later = self.target_encoder(self._augment(batch.observations.steps(slice(offset, None))))
        if config.standardise:
            anchors, later = (standardise(part, workers, size) for part in (anchors, later))
        codes = self.projection(anchors)
        predictions = self.matrix(codes + self.predictor(codes) if self.predictor else codes)
        positives = workers.gather(self.target_projection(later), size)

        logits, own = contrast(predictions, positives, workers.rows(size).start, config.negatives)
        losses = functional.cross_entropy(
            logits.float().flatten(0, 1), own.flatten(), reduction="none"
        )
        counted = same_episode(batch.first, offset).flatten() | (not config.mask_ends)
        weights = counted / workers.total(counted.sum()).clamp_min(1)
        metrics = {
            "accuracy": ((logits.argmax(dim=-1) == own).flatten() * weights).sum(),
            "chance": weights.sum() / logits.shape[-1],
            "pairs": counted.sum().float(),
        }
        return Loss((losses * weights).sum(), metrics)

    def after_update(self, model: "Dreamer") -> None:
        follow(self.target_encoder, model.world.encoder, self.config.target_rate)
        if self.config.projection:
            follow(self.target_projection, self.projection, self.config.target_rate)

    def _anchors(
        self, encoder: ObservationEncoder, observations: Observations, unshifted: Tensor
    ) -> Tensor:
        """Embeddings of the augmented observations. A frame that stays put has one already."""
        config, (image, vector) = self.config, observations
        if image is None or not config.shift:
            return unshifted
        if config.shift_share == 1 or not unshifted.is_cpu:  # a GPU needs fixed shapes
            return encoder(self._augment(observations))
        moves = _random_moves(image, config.shift, config.shift_share)
        moved = moves.any(dim=-1).nonzero(as_tuple=True)
        if not len(moved[0]):
            return unshifted
        shifted = _shift(image[moved], moves[moved], encoder.background)
        fresh = encoder(Observations(shifted, None if vector is None else vector[moved]))
        return unshifted.index_put(moved, fresh.to(unshifted.dtype))

    def _augment(self, observations: Observations) -> Observations:
        if observations.image is None or not self.config.shift:
            return observations
        config, background = self.config, self.target_encoder.background
        image = random_shift(observations.image, config.shift, config.shift_share, background)
        return observations._replace(image=image)
