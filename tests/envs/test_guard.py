"""What other people's environments are given, and what they are told of their faults."""

import json
import re
import sys
from typing import ClassVar

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete, MultiBinary, MultiDiscrete

from swm_ray import InputError
from swm_ray.config.methods import find_method
from swm_ray.config.resolve import resolve
from swm_ray.data.episodes import EpisodeStore
from swm_ray.dreamer.check import check_acting
from swm_ray.engine.collect import Collect
from swm_ray.envs.actions import Actions
from swm_ray.envs.checks import tried
from swm_ray.envs.layout import Layout
from swm_ray.envs.rollouts import collect_episode
from swm_ray.envs.stillness import require_moving_frames
from swm_ray.envs.stream import Stream
from swm_ray.swm.env_check import check_planning

METHODS = ["swm", "dreamer"]
HERE = re.escape(__file__)


class Plain(gym.Env):
    """It brightens at each step, in one buffer, and spoils each action once it has noted it."""

    observation_space = Box(0, 255, (8, 8, 3), np.uint8)
    action_space = Discrete(2)
    reward = 0.0
    taken: ClassVar[list] = []

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.canvas = np.full((8, 8, 3), 9, np.uint8)
        return self.look(), {}

    def step(self, action):
        assert self.action_space.contains(action), repr(action)
        self.taken.append(np.array(action).tolist())
        if isinstance(action, np.ndarray):
            action[...] = 77
        self.canvas += 1
        return self.look(), self.reward, False, False, {}

    def look(self):
        return self.canvas


def made(config):
    return find_method(config.method).make_env(config)


@pytest.fixture
def variant(monkeypatch):
    """The config of a run in a subclass with these attributes."""

    def config(method, settings=(), registered=False, **attributes):
        kind = type("Variant", (Plain,), attributes)
        monkeypatch.setitem(globals(), "Variant", kind)
        spec = gym.envs.registration.EnvSpec("Variant-v0", kind, max_episode_steps=99)
        monkeypatch.setitem(gym.registry, spec.id, spec)
        entry_point = "gym:Variant-v0" if registered else f"{__name__}:Variant"
        named = {"method": method, "env.name": "v", "env.entry_point": entry_point}
        Plain.taken.clear()
        return resolve(settings=(named | dict(settings)).items())

    return config


def check(config):
    with tried(config, find_method(config.method).make_env) as env:
        return (check_planning if config.method == "swm" else check_acting)(env, config)


def refusal(config):
    with pytest.raises(InputError) as caught:
        check(config)
    return str(caught.value)


BOXES = [
    Box(-1, 1, (2,), np.float16),
    Box(-0.1, 0.1, (2,), np.float64),
    Box(1 + 1e-9, 1 + 2e-9, (1,), np.float64),
    Box(-0.3, 0.3, (2, 2), np.float64),
    Box(-1, 1, (), np.float32),
]
CHOICES = [
    Discrete(3, start=-5),
    Discrete(3, dtype=np.int8),
    MultiDiscrete([2, 3], np.uint8, start=[1, 4]),
    MultiBinary([2, 2]),
]


@pytest.mark.parametrize("space", BOXES + CHOICES, ids=str)
def test_dreamers_actions_are_legal_and_the_same_on_each_repeat(variant, space):
    config = variant("dreamer", {"env.action_repeat": 3}, action_space=space)
    check(config)
    env = made(config)
    layout = Layout.of(env.observation_space, env.action_space)
    layout = Layout.from_json(json.loads(json.dumps(layout.to_json())))
    stream = Stream(env, layout, 0)
    for extreme in (-1, 1):
        action = np.full(layout.action_width, extreme, np.float32)
        assert layout.env_action(action) in env.action_space
        stream.step(action)
    assert Plain.taken[::3] == Plain.taken[1::3] == Plain.taken[2::3]
    assert stream.drain()["image"][:, 0, 0, 0].tolist() == [9, 12, 15]


@pytest.mark.parametrize("space", BOXES + CHOICES, ids=str)
def test_swms_actions_are_legal_and_stored_as_they_were_given(variant, space):
    config = variant("swm", {"data.steps": 20, "data.frame_stride": 5}, action_space=space)
    env = made(config)
    episode, actions = collect_episode(env, config.data, 0, 0), Actions.of(env.action_space)
    assert [frame[0, 0, 0] for frame in episode.frames] == [9, 14, 19, 24, 29]
    given, plan = Plain.taken.copy(), actions.from_rows(episode.actions)
    for action in plan:  # as a user does with the rows of a plan
        env.step(action)
    assert Plain.taken == given * 2
    assert np.array_equal(plan, actions.from_rows(episode.actions))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("dtype", "high"),
    [(kind, np.finfo(kind).max) for kind in (np.float16, np.float32, np.float64)]
    + [(np.float64, np.finfo(np.float32).max), (np.float32, 1e10)],
)
def test_a_stand_in_for_infinity_is_no_bound(variant, method, dtype, high):
    space = Box(np.zeros(2, dtype), np.array([1, high], dtype), dtype=dtype)
    assert "counts as none" in refusal(variant(method, action_space=space))


def four_channels(fourth, source):
    def draw(self):
        return np.dstack([self.canvas[..., :3], np.full((8, 8), fourth, np.uint8)])

    if source == "observation":
        return {"observation_space": Box(0, 255, (8, 8, 4), np.uint8), "look": draw}
    return {"render": draw, "settings": {"env.frames": "render"}}


@pytest.mark.parametrize(
    ("method", "source"), [("swm", "observation"), ("swm", "render"), ("dreamer", "render")]
)
def test_a_fourth_channel_is_dropped_only_if_it_is_opaque(variant, method, source):
    env = made(variant(method, **four_channels(255, source)))
    assert env.reset(seed=0)[0]["image"][0, 0].tolist() == [9, 9, 9]
    assert "not an opaque alpha" in refusal(variant(method, **four_channels(200, source)))


def reset(self):
    return self.canvas


@pytest.mark.parametrize("registered", [False, True])
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("attributes", "cause"),
    [
        ({"reset": lambda self, **_: np.zeros((8, 8, 3), np.uint8)}, r"reset\(\) does not return"),
        ({"reset": reset}, "unexpected keyword argument 'seed'"),
        ({"step": lambda self, action: (self.canvas, 0.0, False, {})}, r"step\(\) returns 4"),
    ],
)
def test_the_old_gym_api_is_named(variant, method, registered, attributes, cause):
    said = refusal(variant(method, registered=registered, **attributes))
    assert re.search(f"{cause}.*old gym API", said)


@pytest.mark.parametrize("repeat", [1, 2])
@pytest.mark.parametrize("reward", [None, float("nan"), 1e300, np.ones(2), {"a": 1}, "1"], ids=repr)
def test_a_reward_that_is_no_number_is_named(variant, reward, repeat):
    said = refusal(variant("dreamer", {"env.action_repeat": repeat}, reward=reward))
    assert f"gave a reward of {reward!r}. Dreamer needs one finite number" in said
    assert "API" not in said


def test_a_reward_may_come_in_an_array(variant):
    env = made(variant("dreamer", {"env.action_repeat": 2}, reward=np.float32([1.5])))
    env.reset(seed=0)
    assert env.step(0)[1] == 3


def fail(*arguments, **keywords):
    raise AssertionError


def lack_a_library(self):
    raise NotImplementedError("no GL here")


@pytest.mark.parametrize("method", METHODS)
def test_a_renderer_that_fails_is_named(variant, method):
    said = refusal(variant(method, {"env.frames": "render"}, render=lack_a_library))
    assert re.search(rf"render\(\) failed: NotImplementedError: no GL here \({HERE}, line", said)
    assert "API" not in said


@pytest.mark.parametrize(
    ("key", "arguments"),
    [
        ("env.entry_point", {"__init__": fail}),
        ("env.entry_point", {"__init__": fail, "settings": {"env.kwargs.size": 1}}),
        ("env.entry_point", {"reset": fail}),
        ("env.entry_point", {"step": fail}),
        ("env.entry_point", {"sample_task": fail}),
        ("data.collector", {"settings": {"data.collector": f"{__name__}:fail"}}),
        ("eval.success_rule", {"settings": {"eval.success_rule": f"{__name__}:fail"}}),
    ],
)
def test_an_assertion_with_no_text_is_given_its_place(variant, key, arguments):
    said, line = refusal(variant("swm", **arguments)), fail.__code__.co_firstlineno + 1
    assert re.match(
        rf"{key}: .*AssertionError at `raise AssertionError` \({HERE}, line {line}\)", said
    )
    assert "API" not in said


@pytest.mark.parametrize(
    ("line", "kind"), [("assert 1 > 2", "AssertionError"), ("raise SystemExit", "SystemExit")]
)
def test_a_module_that_fails_without_a_word_is_quoted(tmp_path, monkeypatch, line, kind):
    (file := tmp_path / "wordless.py").write_text(f"\n{line}\n")
    monkeypatch.setattr(sys, "path", [*sys.path, str(tmp_path)])
    config = resolve(settings=[("env.name", "w"), ("env.entry_point", "wordless:Env")])
    assert f"{kind} at `{line}` ({file}, line 2)" in refusal(config)


def test_a_librarys_error_comes_with_the_users_line(variant):
    said = refusal(variant("dreamer", look=lambda self: np.stack([])))
    assert re.search(rf"numpy.*, line \d+, called from {HERE}, line", said)


def collect(config, folder):
    store = EpisodeStore(folder, [range(index, index + 1) for index in range(8)])
    work = Collect(config, store).prepare(None)
    for shard in store.missing():
        work(shard)
    return store


SHORT = {"data.episodes": 8, "data.holdout": 0.25, "data.steps": 20}


@pytest.mark.parametrize("level", [lambda env: 0, lambda env: env.np_random_seed % 256])
def test_frames_that_never_change_are_not_collected(variant, tmp_path, level):
    config = variant("swm", SHORT, look=lambda self: np.full((8, 8, 3), level(self), np.uint8))
    with pytest.raises(InputError, match="frames never change in any of 8 episodes"):
        collect(config, tmp_path)
    assert EpisodeStore(tmp_path, [range(1)]).missing() == [0]


def test_some_still_episodes_are_collected(variant, tmp_path):
    config = variant("swm", SHORT, look=lambda self: self.canvas * (self.np_random_seed % 2))
    store = collect(config, tmp_path)
    assert {bool(store.frames([first]).any()) for first in store.first_frames} == {False, True}


def test_dreamer_needs_frames_that_change_under_their_noise(variant):
    def require(look):
        space = gym.spaces.Dict(image=Plain.observation_space)
        noise = {"env.p_shift": 0.5, "env.noise": "colour"}
        env = made(variant("dreamer", noise, observation_space=space, look=look))
        require_moving_frames(env, Layout.of(env.observation_space, env.action_space))

    require(lambda self: {"image": self.canvas // 100})
    assert len(Plain.taken) == 91
    with pytest.raises(InputError, match="frames never change in 2000 random steps"):
        require(lambda self: {"image": self.canvas * 0})
