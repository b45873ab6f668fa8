"""How an environment's observations and actions map to an agent's image, vector and action."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from swm_ray.envs.actions import is_continuous, unfit
from swm_ray.errors import InputError

_CHANNELS = (1, 2, 3, 4)
_SMALLEST_IMAGE = 8
_DEEPEST_STACK = 16
_PIXEL_RANGES = ((0, 255), (0, 1), (-1, 1))


@dataclass(frozen=True)
class Part:
    """One leaf of the observation space."""

    path: list[str | int]
    kind: str  # image, vector or class
    shape: list[int]
    low: float
    high: float
    whole: bool = False  # of an image: whether its pixels are integers

    @property
    def name(self) -> str:
        return "obs" + "".join(f"[{key!r}]" for key in self.path)

    @property
    def is_map(self) -> bool:
        """Whether it is a grid of numbers that is no image, such as depth."""
        return self.kind == "vector" and len(self.shape) == 2 and min(self.shape) >= _SMALLEST_IMAGE

    @property
    def key(self) -> str:
        return ".".join(map(str, self.path))

    @property
    def channels_first(self) -> bool:
        return len(self.shape) > 2 and _channel_axis(self.shape[-3:]) == 0

    @property
    def newest_channels(self) -> int:
        """Of an image that may be a stack of frames, which lie oldest first."""
        channels = self.shape[-3 if self.channels_first else -1] if len(self.shape) > 2 else 1
        return channels if channels in _CHANNELS else 3

    def blank(self) -> NDArray:
        """Something of the shape that `read` gives."""
        return replace(self, path=[], whole=False).read(np.full(self.shape, self.low))

    def read(self, observation: Any) -> NDArray:
        """An image as uint8 [height, width, channels], and all else as a float32 vector."""
        try:
            for key in self.path:
                observation = observation[key]
        except (KeyError, IndexError, TypeError):
            raise InputError(f"the observation lacks {self.name}") from None
        values = np.asarray(observation)
        if list(values.shape) != self.shape:
            raise InputError(f"{self.name} has shape {list(values.shape)}, not {self.shape}")
        if values.dtype.kind == "f" and not np.isfinite(values).all():
            raise InputError(f"{self.name} holds a number that is not finite")
        slack = (self.high - self.low) / 2 if self.kind == "image" else 0
        if self.whole and values.dtype.kind == "f":
            raise InputError(f"{self.name} holds {values.dtype}, but its space has whole numbers")
        if (
            self.kind != "vector"
            and not self.low - slack <= values.min() <= values.max() <= self.high + slack
        ):
            raise InputError(f"{self.name} lies outside its space's [{self.low:g}, {self.high:g}]")
        if self.kind == "class":
            return (np.arange(self.low, self.high + 1) == values).astype(np.float32)
        if self.kind == "vector":
            return values.astype(np.float32).ravel()
        if self.channels_first:
            values = np.moveaxis(values, -3, -1)
        if values.ndim == 4:
            values = np.concatenate(values, axis=2)
        if values.dtype != np.uint8 or (self.low, self.high) != (0, 255):
            values = np.rint(((values - self.low) / (self.high - self.low)).clip(0, 1) * 255)
        return np.atleast_3d(values).astype(np.uint8)


@dataclass(frozen=True)
class Layout:
    """Images of one size are stacked by channel. All other parts join into one vector."""

    parts: list[Part]
    choices: list[int] | None  # of a discrete action
    bounds: list[Any] | None  # low and high of a continuous one
    dtype: str = "float32"  # likewise

    @classmethod
    def of(cls, observations: gym.Space, actions: gym.Space) -> Self:
        parts = list(parts_of(observations))
        if isinstance(actions, gym.spaces.Discrete):
            layout = cls(parts, [int(actions.start) + n for n in range(int(actions.n))], None)
        elif is_continuous(actions):
            bounds = [actions.low.tolist(), actions.high.tolist()]
            layout = cls(parts, None, bounds, actions.low.dtype.name)
        else:
            raise InputError(
                "the environment needs Discrete or bounded Box actions of floats, "
                f"not {unfit(actions)}"
            )
        if len({image.shape[:2] for image in layout._blank("image")}) > 1:
            names = ", ".join(f"{p.name} {p.shape}" for p in parts if p.kind == "image")
            raise InputError(f"the observation's images must have one size, but are {names}")
        if not parts:
            raise InputError("the observation space is empty")
        return layout

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        return replace(cls(**stored), parts=[Part(**part) for part in stored["parts"]])

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @property
    def image_shape(self) -> tuple[int, int, int] | None:
        images = self._blank("image")
        return np.concatenate(images, axis=2).shape if images else None

    @property
    def vector_width(self) -> int:
        return sum(map(len, self._blank("vector") + self._blank("class")))

    @property
    def action_width(self) -> int:
        return len(self.choices) if self.choices else np.array(self.bounds).size // 2

    def read(self, observation: Any) -> dict[str, NDArray]:
        """The `image` and the `vector`, as far as there are any."""
        groups: dict[str, list[NDArray]] = {}
        for part in self.parts:
            name = "image" if part.kind == "image" else "vector"
            groups.setdefault(name, []).append(part.read(observation))
        return {name: np.concatenate(arrays, axis=-1) for name, arrays in groups.items()}

    def env_action(self, action: NDArray) -> Any:
        """From one-hot, or from [-1, 1], to what `env.step` takes."""
        if self.choices:
            return self.choices[int(action.argmax())]
        low, high = np.array(self.bounds, np.float32)
        scaled = low + (action.reshape(low.shape) + 1) / 2 * (high - low)
        return np.array(np.clip(scaled, *np.array(self.bounds, np.float64)), self.dtype)

    def random_action(self, rng: np.random.Generator) -> NDArray[np.float32]:
        width = self.action_width
        draw = (
            np.arange(width) == rng.integers(width) if self.choices else rng.uniform(-1, 1, width)
        )
        return draw.astype(np.float32)

    def _blank(self, kind: str) -> list[NDArray]:
        return [part.blank() for part in self.parts if part.kind == kind]


def parts_of(space: gym.Space, lenient: bool = False) -> Iterator[Part]:
    """If `lenient`, a part that cannot be read is left out, and otherwise it is refused."""
    for path, leaf in leaves_of(space, []):
        try:
            yield _part(leaf, path)
        except InputError as error:
            if not lenient:
                remedy = "Set env.camera or env.frames=render to leave it out"
                raise InputError(f"{error}. {remedy}") from None


def leaves_of(
    space: gym.Space, path: list[str | int]
) -> Iterator[tuple[list[str | int], gym.Space]]:
    if isinstance(space, gym.spaces.Dict | gym.spaces.Tuple):
        inner: Any = space.spaces
        for key in inner if isinstance(inner, dict) else range(len(inner)):
            yield from leaves_of(inner[key], [*path, key])
    else:
        yield path, space


def _part(space: gym.Space, path: list[str | int]) -> Part:
    name = Part(path, "", [], 0, 0).name
    if isinstance(space, gym.spaces.Discrete):
        return Part(path, "class", [], int(space.start), int(space.start) + int(space.n) - 1)
    if isinstance(space, gym.spaces.Box) and _is_image(space):
        low, high = float(space.low.min()), float(space.high.max())
        if not 0 < high - low <= 255:
            raise InputError(f"{name} looks like an image, so it needs bounds at most 255 apart")
        return Part(path, "image", list(space.shape), low, high, space.low.dtype.kind != "f")
    if isinstance(space, gym.spaces.Box) and len(space.shape) > 2:
        raise InputError(
            f"{name} has shape {list(space.shape)}. An image needs 1 to 4 channels, or a stack "
            f"of RGB frames, and sides of at least {_SMALLEST_IMAGE}"
        )
    if isinstance(space, gym.spaces.Box | gym.spaces.MultiBinary | gym.spaces.MultiDiscrete):
        return Part(path, "vector", list(space.shape), 0, 0)
    raise InputError(f"{name} is a {type(space).__name__} space, which cannot be read")


def _is_image(space: gym.spaces.Box) -> bool:
    shape = space.shape
    if len(shape) == 2:
        bounds = float(space.low.min()), float(space.high.max())
        return min(shape) >= _SMALLEST_IMAGE and bounds in _PIXEL_RANGES
    is_stack = len(shape) == 4 and shape[0] <= _DEEPEST_STACK
    return (len(shape) == 3 or is_stack) and _channel_axis(shape[-3:]) is not None


def _channel_axis(shape: Sequence[int]) -> int | None:
    """RGB frames that are stacked by channel have a multiple of 3, and longer sides than that."""
    for axis in (axis for axis in (2, 0) if shape[axis] in _CHANNELS):
        return axis if min(shape[1], shape[2 - axis]) >= _SMALLEST_IMAGE else None
    for axis in (2, 0):
        frames, rest = divmod(shape[axis], 3)
        if (
            not rest
            and frames <= _DEEPEST_STACK
            and min(shape[1], shape[2 - axis]) >= 2 * shape[axis]
        ):
            return axis
    return None
