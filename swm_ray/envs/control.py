"""The DeepMind Control Suite from pixels."""

import logging
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from swm_ray.envs.actions import NO_BOUND
from swm_ray.envs.arguments import MAX_ACTION_REPEAT, MAX_SIZE, choice, count, rgb_mode, switch
from swm_ray.envs.headless import prepare_mujoco
from swm_ray.errors import InputError

# dm_control takes seconds to import, too long to wait for a refusal. A test holds this to its list.
_SUITE = {
    "acrobot": "swingup swingup_sparse",
    "ball_in_cup": "catch",
    "cartpole": "balance balance_sparse swingup swingup_sparse two_poles three_poles",
    "cheetah": "run",
    "dog": "stand walk trot run fetch",
    "finger": "spin turn_easy turn_hard",
    "fish": "upright swim",
    "hopper": "stand hop",
    "humanoid": "stand walk run run_pure_state",
    "humanoid_CMU": "stand walk run",
    "lqr": "lqr_2_1 lqr_6_2",
    "manipulator": "bring_ball bring_peg insert_ball insert_peg",
    "pendulum": "swingup",
    "point_mass": "easy hard",
    "quadruped": "walk run escape fetch",
    "reacher": "easy hard",
    "stacker": "stack_2 stack_4",
    "swimmer": "swimmer6 swimmer15",
    "walker": "stand walk run",
}
TASKS = {
    f"{domain}_{name}".lower(): (domain, name)
    for domain, names in _SUITE.items()
    for name in names.split()
}

# Camera 0 shows the quadruped as a speck, and in dog_fetch it follows the ball.
_CAMERAS = {"quadruped": 2, "dog_fetch": 2}


def _load(domain: str, name: str) -> Any:
    from dm_control import suite

    def is_relevant(record: logging.LogRecord) -> bool:
        """MuJoCo warns of deprecations in dm_control's own models, which no user can act on."""
        return "is deprecated" not in record.getMessage()

    logger = logging.getLogger("absl")
    logger.addFilter(is_relevant)
    try:
        # LQR draws its model while it loads, before any seed is known.
        return suite.load(domain, name, task_kwargs={"random": 0})
    finally:
        logger.removeFilter(is_relevant)


class ControlEnv(gym.Env[dict[str, NDArray], NDArray]):
    """A task such as `cheetah_run`. Rewards are summed over the repeat, and time-outs truncate.

    `fast_render` leaves out shadows, reflections and multisampling, which changes the picture.
    `info["state"]` holds the simulator's positions, velocities and actuator activations.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 25}  # noqa: RUF012

    def __init__(
        self,
        task: str,
        size: int = 64,
        action_repeat: int = 2,
        fast_render: bool = False,
        render_mode: str | None = "rgb_array",
    ) -> None:
        self.task = choice("control task", task, TASKS)
        self.size = count("size", size, MAX_SIZE)
        self.action_repeat = count("action_repeat", action_repeat, MAX_ACTION_REPEAT)
        self.fast_render = switch("fast_render", fast_render)
        self.render_mode = rgb_mode(render_mode)
        self.domain, name = TASKS[self.task]
        self.camera_id = _CAMERAS.get(self.task, _CAMERAS.get(self.domain, 0))

        self._backend = prepare_mujoco()
        self._env = _load(self.domain, name)
        self.physics = self._env.physics
        visual = self.physics.model.vis
        visual.global_.offwidth = visual.global_.offheight = self.size
        if self.fast_render:
            visual.quality.offsamples = visual.quality.shadowsize = 0
        self._camera: Any = None
        self._running = False

        bounds = self._env.action_spec()
        limits = np.array(
            [np.broadcast_to(b, bounds.shape) for b in (bounds.minimum, bounds.maximum)]
        )
        # LQR's motors have no limits, so they get those of the other tasks.
        limits = np.where(np.abs(limits) < NO_BOUND, limits, np.sign(limits))
        self._low, self._high = limits.astype(np.float32)
        self.action_space = gym.spaces.Box(self._low, self._high, dtype=np.float32)
        self.observation_space = gym.spaces.Dict(
            image=gym.spaces.Box(0, 255, (self.size, self.size, 3), np.uint8)
        )

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, NDArray], dict[str, Any]]:
        super().reset(seed=seed)
        self._begin_episode(int(self.np_random.integers(2**32)))
        self._running = True
        return self._observe()

    def step(self, action: NDArray) -> tuple[dict[str, NDArray], float, bool, bool, dict[str, Any]]:
        if not self._running:
            raise gym.error.ResetNeeded("Call reset() before step()")
        if np.shape(action) != self._low.shape or not np.isfinite(action).all():
            raise InputError(
                f"action: {action!r} does not fit {self.task}. Give {len(self._low)} finite numbers"
            )
        action = np.clip(action, self._low, self._high)
        reward = 0.0
        for _ in range(self.action_repeat):
            outcome = self._control_step(action)
            reward += float(outcome.reward)
            if outcome.last():
                self._running = False
                break
        terminated = bool(outcome.discount == 0)
        observation, info = self._observe()
        return observation, reward, terminated, outcome.last() and not terminated, info

    def render(self) -> Any:
        if self._camera is None:
            from dm_control.mujoco import Camera

            # Made late, because its GL context belongs to one thread and copies the textures.
            self._camera = Camera(self.physics, self.size, self.size, self.camera_id)
        flags = {"shadow": False, "reflection": False} if self.fast_render else None
        return self._camera.render(render_flag_overrides=flags).copy()

    def close(self) -> None:
        self._camera, self._running = None, False
        self.physics.free()

    def protocol(self) -> dict[str, Any]:
        return {
            "suite": "dmc",
            "task": self.task,
            "image_size": self.size,
            "action_repeat": self.action_repeat,
            "camera": self.camera_id,
            "fast_render": self.fast_render,
            "renderer": self._backend,
        }

    def _begin_episode(self, seed: int) -> None:
        self._env.task.random.seed(seed)
        self._env.reset()

    def _control_step(self, action: NDArray) -> Any:
        return self._env.step(action)

    def _observe(self) -> tuple[dict[str, NDArray], dict[str, Any]]:
        return {"image": self.render()}, {"state": self.physics.get_state()}
