"""The transition model (Eq. 6) and its rollouts."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor, nn

from swm_ray.sparse.codes import keep_top_k
from swm_ray.sparse.edits import Edit
from swm_ray.swm.dynamics.base import Dynamics, DynamicsSizes, Feedback, History, Window
from swm_ray.swm.dynamics.transformer import FrameCausalTransformer
from swm_ray.swm.dynamics.vit_losses import vit_loss
from swm_ray.swm.dynamics.vit_rollout import CachedRollout
from swm_ray.swm.settings import DynamicsConfig
from swm_ray.training.objective import Loss

TOPK_WIDTH = 128
_EMBEDDER_WIDTH = 64


class Latent(NamedTuple):
    """Frames as the model sees them. Without proprioception its embedding is zero wide."""

    visual: Tensor  # [B, T, P, C]
    proprio: Tensor  # [B, T, proprio_width]

    def frames(self, which: slice) -> "Latent":
        return Latent(self.visual[:, which], self.proprio[:, which])

    def then(self, later: "Latent") -> "Latent":
        return Latent(*(torch.cat(pair, dim=1) for pair in zip(self, later, strict=True)))


def _embedder(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(
        nn.Linear(inputs, _EMBEDDER_WIDTH), nn.GELU(), nn.Linear(_EMBEDDER_WIDTH, outputs)
    )


class VitDynamics(Dynamics):
    """Predicts each frame's successor from the frames and actions up to it.

    Action and proprioception embeddings are appended to every patch. Where the visual width
    differs from the input's, a frame enters as the value-weighted sum of learned unit vectors,
    and a linear head predicts all units. A narrow token cannot hold all of a patch, so `carry`
    lets what does not move pass round the transformer.
    """

    pads_history = False

    def __init__(self, config: DynamicsConfig, sizes: DynamicsSizes) -> None:
        super().__init__(config, sizes)
        self.width = config.width or (TOPK_WIDTH if config.regime == "topk" else sizes.channels)
        self.proprio_width = config.proprio_width if config.proprio else 0
        self.token_width = self.width + self.proprio_width + config.action_width
        self.projected = config.regime == "topk" or self.width != sizes.channels

        self.action_embedder = _embedder(config.frameskip * sizes.action, config.action_width)
        self.proprio_embedder = (
            _embedder(sizes.proprio, self.proprio_width) if config.proprio else None
        )
        self.transformer = FrameCausalTransformer(self.token_width, sizes.patches, config)
        if self.projected:
            self.unit_vectors = nn.Linear(sizes.channels, self.width, bias=False)
            self.head = nn.Linear(self.token_width, sizes.channels)
        if config.carry:
            self.carry_gate = nn.Linear(self.token_width, 1)

    def start(self, history: History) -> History:
        return history

    def rollout(self, state: History, actions: Tensor) -> Tensor:
        window = Window(state.latents, state.proprio, torch.cat([state.actions, actions], dim=1))
        return self.predict(window, "topk", None)

    def loss(self, window: Window) -> Loss:
        return vit_loss(self, window)

    def predict(self, window: Window, feedback: Feedback, edit: Edit | None) -> Tensor:
        later = self.imagine(*self.embed(window), feedback, edit)
        return torch.cat([fed.visual for _, fed in later], dim=1)

    def planning_rollout(self, feedback: Feedback, edit: Edit | None) -> CachedRollout:
        return CachedRollout(self, feedback, edit)

    def embed_proprio(self, standardised: Tensor) -> Tensor:
        return self.proprio_embedder(standardised) if self.proprio_embedder else standardised

    def embed(self, window: Window) -> tuple[Latent, Tensor]:
        """The frames, and the actions [B, T, action_width]."""
        frames = Latent(window.codes, self.embed_proprio(window.proprio))
        return frames, self.action_embedder(window.actions)

    def forward(self, window: Latent, actions: Tensor, newest_only: bool = False) -> Latent:
        """Eq. 6 at every position of a window, given embedded actions [B, T, action_width]."""
        given = self.visual_scale(window.visual) if self.config.standardise else window.visual
        visual = self.unit_vectors(given) if self.projected else given
        appended = torch.cat([window.proprio, actions], dim=-1)[:, :, None]
        tokens = self.transformer(
            torch.cat([visual, appended.expand(-1, -1, self.sizes.patches, -1)], dim=-1)
        )
        if newest_only:
            tokens, given = tokens[:, -1:], given[:, -1:]
        visual = self.head(tokens) if self.projected else tokens[..., : self.width]
        if self.config.carry:
            visual = torch.addcmul(visual, self.carry_gate(tokens).sigmoid(), given)
        if self.config.standardise:
            visual = self.visual_scale.restore(visual)
        proprio = tokens[..., self.width : self.width + self.proprio_width].mean(dim=2)
        return Latent(visual, proprio)

    def feed_back(self, predicted: Latent, feedback: Feedback) -> Latent:
        """Make a prediction a code again. Dense tokens pass unchanged."""
        visual, top_k = predicted.visual, self.sizes.top_k
        if top_k is not None:
            visual = keep_top_k(visual, top_k) if feedback == "topk" else visual.relu()
        return Latent(visual, predicted.proprio)

    def imagine(
        self, window: Latent, actions: Tensor, feedback: Feedback, edit: Edit | None = None
    ) -> Iterator[tuple[Latent, Latent]]:
        """Yield each later frame, as predicted and as fed back.

        Embedded `actions` start at the window's first frame, so the last T - 1 of the past
        come before the future's. The window grows to the history, then slides.
        """
        history = self.config.history
        for stop in range(window.visual.shape[1], actions.shape[1] + 1):
            window = window.frames(slice(-history, None))
            predicted = self(window, actions[:, max(0, stop - history) : stop], newest_only=True)
            fed = self.feed_back(predicted, feedback)
            if edit:
                fed = fed._replace(visual=edit(fed.visual))
            yield predicted, fed
            window = window.then(fed) if history > 1 else fed

    def token_ops(self, frames: int) -> int:
        """The paper's compute proxy for one pass: visual width times tokens."""
        return self.width * frames * self.sizes.patches
