"""Where an environment's frames come from, and their size."""

import reprlib
from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from swm_ray.cameras import Cameras, cameras_of, resized
from swm_ray.config.common import EnvConfig
from swm_ray.envs.factories import Env
from swm_ray.envs.layout import Part, parts_of
from swm_ray.errors import InputError, RunError, describe, suggest

_NUMBERS_INSTEAD = "Dreamer can learn from numbers under env.frames=observation"


class Framed(gym.ObservationWrapper[Any, Any, Any], gym.utils.RecordConstructorArgs):
    """Observations become a uint8 `image` (then `image_1` and so on) and a `proprio` vector.

    With no `images`, the frame is what `render()` draws. Several `rgb` ones are cameras, which
    keep their names and their own sizes.
    """

    def __init__(
        self,
        env: Env,
        images: Sequence[Part],
        numbers: Sequence[Part],
        config: EnvConfig,
        rgb: bool,
    ) -> None:
        gym.utils.RecordConstructorArgs.__init__(
            self, images=images, numbers=numbers, config=config, rgb=rgb
        )
        super().__init__(env)
        self._images, self._numbers, self._rgb = images, numbers, rgb
        self.blind = False  # whether nobody looks at the next step's frame
        if not images:
            env.reset()
            samples = [self._rendered()]
        else:
            samples = [part.blank() for part in images]
        self._names = [f"image_{number}" if number else "image" for number in range(len(samples))]
        self._sizes = [frame_size(samples[0].shape, config)] * len(samples)
        if rgb and len(samples) > 1:
            self._names = config.cameras
            self._sizes = [frame_size(sample.shape, config) for sample in samples]
        pictures = self._pictures(samples)
        self.cameras = cameras_of(pictures) if rgb else ()
        spaces = {k: gym.spaces.Box(0, 255, one.shape, np.uint8) for k, one in pictures.items()}
        if numbers:
            width = sum(len(part.blank()) for part in numbers)
            spaces["proprio"] = gym.spaces.Box(-np.inf, np.inf, (width,), np.float32)
        self.observation_space = gym.spaces.Dict(dict(spaces))

    @property
    def renders(self) -> bool:
        return not self._images

    def observation(self, observation: Any) -> dict[str, NDArray]:
        seen = {}
        if self._numbers:
            seen["proprio"] = np.concatenate([part.read(observation) for part in self._numbers])
        if self.blind and seen and self.renders:
            return seen
        frames = [part.read(observation) for part in self._images] or [self._rendered()]
        for part, frame in zip(self._images, frames, strict=False):
            if self._rgb and _may_be_rgba(part):
                _require_opaque(frame, part.name)
        return self._pictures(frames) | seen

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        self.blind &= not (terminated or truncated)
        seen, self.blind = self.observation(observation), False
        return seen, reward, terminated, truncated, info

    def _pictures(self, frames: Sequence[NDArray]) -> dict[str, NDArray]:
        pictures = {}
        for number, (name, frame) in enumerate(zip(self._names, frames, strict=True)):
            if self._rgb:
                frame = _as_rgb(frame, self._images[number] if self._images else None)
            pictures[name] = np.ascontiguousarray(resized(frame, self._sizes[number]))
        return pictures

    def _rendered(self) -> NDArray[np.uint8]:
        try:
            frame = np.asarray(self.env.render())
        except (InputError, RunError):
            raise
        except Exception as error:  # the user's code
            if type(self.unwrapped).render is not gym.Env.render:
                raise RunError(f"render() failed: {describe(error)}. {_NUMBERS_INSTEAD}") from error
            frame = np.asarray(None)
        is_picture = frame.ndim == 2 or (frame.ndim == 3 and frame.shape[2] in (1, 3, 4))
        if not (is_picture and frame.dtype.kind in "iuf" and frame.size):
            raise InputError(
                f"the environment gives no frames: render() returns {_summary(frame)}. Put an "
                "image in its observation, or have render() return a [height, width, 3] array "
                f"under render_mode='rgb_array'. {_NUMBERS_INSTEAD}"
            )
        if frame.dtype != np.uint8:
            top = 1 if frame.dtype.kind == "f" else 255
            if not -top / 100 <= frame.min() <= frame.max() <= 1.01 * top:
                raise InputError(f"render() gives {frame.dtype} pixels outside [0, {top}]")
            frame = np.rint(frame.clip(0, top) * (255 / top)).astype(np.uint8)
        if frame.shape[2:] == (4,):
            _require_opaque(frame, "render()'s frame")
        return np.atleast_3d(frame)[..., :3].copy()


def cameras_in(env: Env) -> Cameras:
    return env.cameras if isinstance(env, Framed) else ()


def _summary(frame: NDArray) -> str:
    return f"{frame.dtype} {list(frame.shape)}" if frame.shape else reprlib.repr(frame.item())


def frame_size(shape: Sequence[int], config: EnvConfig) -> tuple[int, int]:
    largest, usual = config.frame_sides
    side = config.image_size or (usual if max(shape[:2]) > largest else None)
    if side and config.keep_aspect:
        scale = side / min(shape[:2]) if config.image_size else min(1, side / min(shape[:2]))
        return round(scale * shape[0]), round(scale * shape[1])
    return (side, side) if side else (shape[0], shape[1])


def chosen_images(space: gym.Space, config: EnvConfig) -> list[Part]:
    """The observation's images that the config selects."""
    images = {part.key: part for part in _parts(space, config) if part.kind == "image"}
    if config.camera is None:
        return [] if config.frames == "render" else list(images.values())
    if config.frames == "render":
        raise InputError("env.camera names an image of the observation. Drop env.frames=render")
    chosen = []
    for name in [config.camera] if config.camera in images else config.cameras:
        found = [key for key in images if key == name or key.endswith(f".{name}")]
        if name not in images and len(found) != 1:
            hint = suggest(name, images) if any(images) else "It has no named images."
            raise InputError(f"env.camera: the observation has no image '{name}'. {hint}")
        chosen.append(images[name if name in images else found[0]])
    return chosen


def for_planning(env: Env, config: EnvConfig) -> Env:
    """One RGB `image`, or several cameras. `proprio` is its own, or else all its other numbers."""
    images, parts = chosen_images(env.observation_space, config), _numbers(env, config)
    if len(images) > 1 and not config.camera:
        keys = ", ".join(part.key for part in images)
        if not (images := [part for part in images if part.key == "image"]):
            raise InputError(
                f"the observation has several images. Set env.camera to one of: {keys}. "
                "Several are joined by commas"
            )
    if not images and config.frames == "observation":
        raise InputError("env.frames: the observation holds no image. Use 'auto' or 'render'")
    numbers = [part for part in parts if part.path[:1] == ["proprio"]] or parts
    if len(images) == 1 and all(
        part.key == "proprio" and part.kind == "vector" for part in numbers
    ):
        shape = (*frame_size(images[0].shape, config), 3)
        space: Any = env.observation_space
        if images[0].key == "image" and space["image"] == gym.spaces.Box(0, 255, shape, np.uint8):
            return env
    return Framed(env, images, numbers, config, rgb=True)


def for_acting(env: Env, config: EnvConfig, renders: bool) -> Env:
    """A rendered frame is all that an agent sees. Other observations change only if they must."""
    if renders:
        return Framed(env, [], [], config, rgb=False)
    images = chosen_images(env.observation_space, config)
    if not images and config.image_size:
        raise InputError(f"env.image_size: '{config.name}' gives no frames. Leave it out")
    shapes = [part.blank().shape for part in images]
    if not config.camera and all(s[:2] == frame_size(shapes[0], config) for s in shapes):
        return env
    return Framed(env, images, _numbers(env, config), config, rgb=False)


def _parts(space: gym.Space, config: EnvConfig) -> list[Part]:
    return list(parts_of(space, lenient=bool(config.camera) or config.frames == "render"))


def _numbers(env: Env, config: EnvConfig) -> list[Part]:
    parts = _parts(env.observation_space, config)
    return [part for part in parts if part.kind != "image" and not part.is_map]


def _may_be_rgba(part: Part) -> bool:
    return part.newest_channels == 4 and not part.channels_first


def _require_opaque(frame: NDArray[np.uint8], name: str) -> None:
    if frame[..., -1].min() < 255:
        raise InputError(
            f"{name} has a fourth channel that is not an opaque alpha, so it may hold depth or a "
            "stack of grey frames. Have the environment give the RGB channels, or the newest frame"
        )


def _as_rgb(frame: NDArray[np.uint8], part: Part | None) -> NDArray[np.uint8]:
    """Four channels that come last are RGBA. Two, or four that come first, are a stack of greys."""
    frame = frame[..., -part.newest_channels :] if part else frame
    if frame.shape[2] == 3 or (part is not None and _may_be_rgba(part)):
        return frame[..., :3]
    return frame[..., -1:].repeat(3, axis=2)
