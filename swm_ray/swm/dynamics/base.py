"""What every dynamics model is: the shipped one, and a user's."""

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from swm_ray.errors import InputError
from swm_ray.sparse.edits import Edit
from swm_ray.swm.settings import DynamicsConfig
from swm_ray.training.objective import Losses
from swm_ray.training.standardiser import Standardiser

if TYPE_CHECKING:
    from swm_ray.swm.dynamics.rollout import Rollout

Feedback = Literal["topk", "relu"]


@dataclass(frozen=True)
class DynamicsSizes:
    """What the data decides about the model."""

    patches: int
    channels: int
    top_k: int | None  # None for dense tokens
    action: int
    proprio: int
    first_choice: int | None = None  # of discrete actions, which the model sees one-hot
    latent: int | None = None  # numbers that the compressor gives, under `compact`


class Window(NamedTuple):
    """Recorded frames one model step apart. Proprioception and actions are standardised."""

    codes: Tensor  # [B, T, P, C]: the SAE's, or tokens in the dense regime
    proprio: Tensor  # [B, T, proprio], and zero wide without `dynamics.proprio`
    actions: Tensor  # [B, T - 1, frameskip * A]


class History(NamedTuple):
    """A window whose frames have been through `Dynamics.latent`."""

    latents: Tensor  # [B, T, ...]
    proprio: Tensor
    actions: Tensor


class Dynamics(nn.Module):
    """A subclass needs `rollout`. The other four methods that follow it are optional."""

    pads_history: ClassVar[bool] = True  # with the oldest frame, to `dynamics.history` frames

    def __init__(self, config: DynamicsConfig, sizes: DynamicsSizes) -> None:
        super().__init__()
        self.config, self.sizes = config, sizes
        self.action_bounds: Tensor
        self.register_buffer("action_bounds", torch.tensor([[-1.0], [1.0]]).repeat(1, sizes.action))
        self.action_scale = Standardiser((sizes.action,), (sizes.action,))
        self.proprio_scale = Standardiser((sizes.proprio,), (sizes.proprio,))
        self.visual_scale = Standardiser((sizes.patches, sizes.channels), ())

    def rollout(self, state: Any, actions: Tensor) -> Tensor:
        """The latent after each model step: actions [B, H, frameskip * A] -> [B, H, ...]."""
        raise NotImplementedError

    def start(self, history: History) -> Any:
        """The state that `rollout` begins from. By default the newest latent."""
        return history.latents[:, -1]

    def latent(self, codes: Tensor) -> Tensor:
        """What is predicted, and what the cost reads: [B, P, C] -> [B, ...]."""
        return codes

    def codes(self, latents: Tensor) -> Tensor:
        """The way back, for the route, `imagine` and the analyses: [B, ...] -> [B, P, C]."""
        self.require_codes("This")
        return latents

    def loss(self, window: Window) -> Losses:
        """By default the squared error of a rollout from the first `dynamics.history` frames."""
        seen, latents = self.config.history, self.latents(window.codes)
        predicted = self.follow(History(latents[:, :seen], *window[1:]))
        return (predicted - latents[:, seen:].detach()).square().flatten(1).mean(dim=1)

    @classmethod
    def predicts_codes(cls) -> bool:
        return cls.latent is Dynamics.latent

    @classmethod
    def gives_codes(cls) -> bool:
        return cls.predicts_codes() or cls.codes is not Dynamics.codes

    @classmethod
    def require_codes(cls, user: str) -> None:
        if not cls.gives_codes():
            raise InputError(
                f"{user} reads codes, and {cls.__name__} has a latent of its own. "
                "Give it a method codes(latents)"
            )

    def stored_settings(self) -> dict[str, Any]:
        return {"config": self.config.model_dump(), "sizes": asdict(self.sizes)}

    def window(self, codes: Tensor, proprio: Tensor | None, actions: Tensor) -> Window:
        """From proprioception [B, T, proprio] and actions [B, S, A] in the environment's units."""
        if proprio is None or not self.config.proprio:
            proprio = codes.new_zeros(*codes.shape[:2], 0)
        else:
            proprio = self.proprio_scale(proprio)
        return Window(codes, proprio, self.joined(self.action_scale(actions)))

    def joined(self, actions: Tensor) -> Tensor:
        """Each model step's actions in one row, time-major: [B, S, A] -> [B, T, frameskip * A]."""
        steps = actions.shape[1] // self.config.frameskip
        return actions.reshape(len(actions), steps, self.config.frameskip * self.sizes.action)

    def latents(self, codes: Tensor) -> Tensor:
        return self.latent(codes.flatten(0, 1)).unflatten(0, codes.shape[:2])

    def follow(self, given: History) -> Tensor:
        """Roll out the actions that go on beyond the given frames."""
        latents, seen = given.latents, given.latents.shape[1]
        history = History(latents, given.proprio[:, :seen], given.actions[:, : seen - 1])
        history = History(*(part[:, max(0, seen - self.config.history) :] for part in history))
        if self.pads_history and (short := self.config.history - seen) > 0:
            rows = [0] * short + [*range(seen)]
            past = functional.pad(history.actions, (0, 0, short, 0))
            history = History(latents[:, rows], history.proprio[:, rows], past)
        predicted = self.rollout(self.start(history), future := given.actions[:, seen - 1 :])
        if predicted.shape != (wanted := (*future.shape[:2], *latents.shape[2:])):
            raise InputError(
                f"dynamics.model: {type(self).__name__}.rollout must return {list(wanted)}, one "
                f"latent for each model step, not {list(predicted.shape)}"
            )
        return predicted

    def predict(self, window: Window, feedback: Feedback, edit: Edit | None) -> Tensor:
        """Codes [B, H, P, C] under the actions that go on beyond the window's frames."""
        latents = self.follow(History(self.latents(window.codes), *window[1:]))
        codes = self.codes(latents.flatten(0, 1)).unflatten(0, latents.shape[:2])
        return edit(codes) if edit else codes

    def embed_proprio(self, standardised: Tensor) -> Tensor:
        return standardised

    def planning_rollout(self, feedback: Feedback, edit: Edit | None) -> "Rollout":
        """Where a model puts a faster way to roll many candidates out."""
        from swm_ray.swm.dynamics.rollout import Rollout

        return Rollout(self, edit)
