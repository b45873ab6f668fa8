"""Atari on the Arcade Learning Environment, under DreamerV3's Atari100k protocol."""

from importlib.util import find_spec
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from swm_ray.envs import breakout
from swm_ray.envs.arguments import MAX_ACTION_REPEAT, MAX_SIZE, choice, count, rgb_mode
from swm_ray.envs.ball import Ball
from swm_ray.errors import InputError, RunError

MAX_NOOPS = 29
MAX_FRAMES = 108_000


def installed_games() -> list[str]:
    """The ROMs that ale-py ships, found without importing it."""
    package = find_spec("ale_py")
    if package is None or package.origin is None:
        raise RunError("Atari needs ale-py. Install it: pip install ale-py")
    return sorted(rom.stem for rom in Path(package.origin).with_name("roms").glob("*.bin"))


class AtariEnv(gym.Env[dict[str, NDArray], int]):
    """One game, with its minimal action set, no sticky actions and unclipped rewards.

    An episode starts after 0 to `MAX_NOOPS` idle frames. It ends when the game does, whatever
    the lives lost, or is truncated when `info["frames"]`, which omits those, is `MAX_FRAMES`.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 15}  # noqa: RUF012

    def __init__(
        self,
        game: str,
        size: int = 64,
        action_repeat: int = 4,
        render_mode: str | None = "rgb_array",
    ) -> None:
        self.game = choice("Atari game", game, installed_games())
        self.size = count("size", size, MAX_SIZE)
        self.action_repeat = count("action_repeat", action_repeat, MAX_ACTION_REPEAT)
        self.render_mode = rgb_mode(render_mode)

        from ale_py import Action, ALEInterface, LoggerMode, roms

        ALEInterface.setLoggerMode(LoggerMode.Error)
        self._rom = str(roms.get_rom_path(self.game))
        # Loading such a ROM would end the process.
        if ALEInterface.isSupportedROM(self._rom) is None:
            raise InputError(f"Atari game '{self.game}' has no one-player mode. Choose another")
        self.ale = ALEInterface()
        # ALE reads its settings when it loads a ROM, and ignores later changes.
        self.ale.setFloat("repeat_action_probability", 0.0)
        self.ale.setInt("frame_skip", 1)
        self._power_on(seed=0)
        self._noop = Action.NOOP
        self._actions = self.ale.getMinimalActionSet()
        self._screens = [np.zeros((*self.ale.getScreenDims(), 3), np.uint8) for _ in range(2)]
        self._rams = [self.ale.getRAM()] * 2  # behind those screens, the earlier one first
        self._frames: int | None = None
        self.find_ball = self._find_ball if self.game == "breakout" else None
        self.action_space = gym.spaces.Discrete(len(self._actions))
        self.observation_space = gym.spaces.Dict(
            image=gym.spaces.Box(0, 255, (self.size, self.size, 3), np.uint8)
        )

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, NDArray], dict[str, Any]]:
        super().reset(seed=seed)
        if seed is not None:
            # The console's reset switch leaves traces of earlier episodes in some games.
            self._power_on(int(self.np_random.integers(2**31)))
        self.ale.reset_game()
        noops = int(self.np_random.integers(MAX_NOOPS + 1))
        for _ in range(noops):
            self.ale.act(self._noop)
            if self.ale.game_over():
                self.ale.reset_game()
        self._frames = 0
        self._screens = [self.ale.getScreenRGB() for _ in range(2)]
        self._rams = [self.ale.getRAM()] * 2
        return {"image": self.render()}, self._info() | {"noops": noops}

    def step(self, action: int) -> tuple[dict[str, NDArray], float, bool, bool, dict[str, Any]]:
        if self._frames is None:
            raise gym.error.ResetNeeded("Call reset() before step()")
        if not self.action_space.contains(action):
            raise InputError(
                f"action: {action!r} is not one of {self.game}'s. "
                f"Give a whole number from 0 to {len(self._actions) - 1}"
            )
        reward = 0.0
        for _ in range(self.action_repeat):
            reward += self.ale.act(self._actions[action])
            self._frames += 1
            self._screens.reverse()
            self.ale.getScreenRGB(self._screens[1])
            self._rams = [self._rams[1], self.ale.getRAM()]
            terminated = self.ale.game_over()
            truncated = not terminated and self._frames >= MAX_FRAMES
            if terminated or truncated:
                break
        info = self._info()
        if terminated or truncated:
            self._frames = None
        return {"image": self.render()}, reward, terminated, truncated, info

    def render(self) -> Any:
        return self._pooled(*self._screens)

    def protocol(self) -> dict[str, Any]:
        return {
            "suite": "atari",
            "game": self.game,
            "image_size": self.size,
            "action_repeat": self.action_repeat,
            "sticky": self.ale.getFloat("repeat_action_probability"),
            "action_set": "minimal",
            "max_noops": MAX_NOOPS,
            "max_frames": MAX_FRAMES,
            "pooled_frames": 2,
            "reward_clipping": False,
            "life_loss_ends_episode": False,
            "fire_on_reset": False,
            "resize": "area",
        }

    def _pooled(self, earlier: NDArray[np.uint8], later: NDArray[np.uint8]) -> Any:
        """The maximum of two frames, since games draw some sprites on every other one."""
        import cv2

        screen = np.maximum(earlier, later)
        return cv2.resize(screen, (self.size, self.size), interpolation=cv2.INTER_AREA)

    def _find_ball(self) -> Ball | None:
        if (centre := breakout.centre(self._rams)) is None:
            return None
        x, y = centre * self.size / self.ale.getScreenDims()[::-1]
        without = self._pooled(*map(breakout.without_ball, self._screens, self._rams))
        return Ball((x, y), without, breakout.saving_action(*self._rams))

    def _power_on(self, seed: int) -> None:
        self.ale.setInt("random_seed", seed)
        self.ale.loadROM(self._rom)

    def _info(self) -> dict[str, Any]:
        return {"frames": self._frames, "lives": self.ale.lives()}
