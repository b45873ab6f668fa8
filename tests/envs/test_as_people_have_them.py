"""Wrappers, goal-conditioned observations, actions of several parts, and stacks of frames."""

import numpy as np
import pytest
from gymnasium import spaces
from toy_spaces import Echo, Reach

from swm_ray import make_env
from swm_ray.config.resolve import resolve
from swm_ray.envs import moments
from swm_ray.envs.joint_actions import with_plain_actions
from swm_ray.envs.layout import Layout
from swm_ray.envs.loading import build_env
from swm_ray.errors import InputError
from swm_ray.evaluation.judge import Judge


def configured(entry, **settings):
    given = {"env.entry_point": f"toy_spaces:{entry}", "env.name": "toy"}
    return resolve(
        settings=(given | {k.replace("__", "."): v for k, v in settings.items()}).items()
    )


def received(space, action, bound=None):
    env = with_plain_actions(Echo(space), True, bound)
    env.step(action)
    assert space.contains(env.unwrapped.last)
    return env.action_space, env.unwrapped.last


def test_whole_numbers_become_one_choice():
    space = spaces.Dict(arm=spaces.Box(-1, 1, (2,), np.int32), grip=spaces.Discrete(2, start=5))
    seen = {str(received(space, choice)[1]) for choice in range(18)}
    assert (received(space, 0)[0], len(seen)) == (spaces.Discrete(18), 18)
    assert received(spaces.Box(0, 3, (1,), np.uint8), 3)[1].tolist() == [3]


def test_whole_numbers_beside_floats_are_rounded_entries_of_a_vector():
    space = spaces.Tuple([spaces.Box(0, 2, (2, 1)), spaces.Dict(grip=spaces.Discrete(3))])
    flat, (arm, hand) = received(space, np.float32([0.25, 2, 2.5]))
    assert (flat.low.tolist(), flat.high.tolist()) == ([0, 0, -0.5], [2, 2, 2.5])
    assert (arm.tolist(), hand) == ([[0.25], [2]], {"grip": 2})
    assert received(spaces.Box(0, 4095, (2,), np.int64), np.float32([7.4, 7.6]))[1].tolist() == [
        7,
        8,
    ]


def test_a_bound_replaces_only_those_that_are_missing():
    space = spaces.Box(np.float32([-np.inf, 0, -5]), np.float32([np.inf, np.inf, 5]))
    flat, _ = received(space, np.zeros(3, np.float32), 2)
    assert (flat.low.tolist(), flat.high.tolist()) == ([-2, 0, -5], [2, 2, 5])
    assert received(spaces.Box(-np.inf, np.inf, (1,), np.int32), 0, 2.5)[0].n == 5
    with pytest.raises(InputError, match=r"Set env\.action_bound"):
        received(spaces.Dict(arm=space), None)
    with pytest.raises(InputError, match="leaves no room"):
        received(spaces.Box(3, np.inf, (1,)), None, 2)


@pytest.mark.parametrize(
    "stack",
    [
        np.stack,
        lambda frames: np.stack(frames).transpose(0, 3, 1, 2),
        lambda frames: np.dstack(frames),
        lambda frames: np.dstack(frames).transpose(2, 0, 1),
    ],
)
def test_a_stack_gives_dreamer_every_frame_and_a_planner_the_newest(stack, monkeypatch):
    frames = [*np.random.default_rng(0).integers(256, size=(3, 24, 32, 3), dtype=np.uint8)]
    monkeypatch.setattr(Echo, "seen", stacked := stack(frames))
    layout = Layout.of(Echo().observation_space, spaces.Discrete(2))
    np.testing.assert_array_equal(layout.read(stacked)["image"], np.dstack(frames))
    env = build_env(configured("Echo").env)
    np.testing.assert_array_equal(env.reset()[0]["image"], frames[-1])


@pytest.mark.parametrize(
    "written",
    [
        [{"name": "gymnasium.wrappers:FrameStackObservation", "options": {"stack_size": 2}}],
        [{"gymnasium.wrappers:FrameStackObservation": {"stack_size": 2}}, "gymnasium:Wrapper"],
    ],
)
def test_wrappers_get_their_arguments(written):
    env = make_env("gym:CartPole-v1", method="dreamer", wrappers=written)
    assert env.reset(seed=0)[0].shape == (2, 4)


def test_a_wrapper_may_draw_and_a_wrong_one_is_refused(cli):
    drawn = make_env("gym:CartPole-v1", wrappers="gymnasium.wrappers:AddRenderObservation")
    assert drawn.reset(seed=0)[0]["image"].shape == (224, 224, 3)
    for wrapper, cause in {
        "gymnasium.wrappers:FrameStackObservation": "needs 'stack_size'",
        "gymnasium.wrappers:GrayscaleObservation": "cannot wrap the environment",
        "FrameStack": "should look like",
    }.items():
        ending = cli(
            "train", "dreamer", "--env", "gym:CartPole-v1", f"env.wrappers={wrapper}", "--dry-run"
        )
        assert (ending.status, cause in ending.err) == (2, True), ending.err


def test_the_achieved_goal_judges_and_the_desired_one_is_seen_by_dreamer_alone():
    config = configured("Reach")
    now = moments.reset(env := build_env(config.env), 0)
    assert now.observation["proprio"].tolist() == [1, 2, 3]
    np.testing.assert_array_equal(now.state, env.unwrapped.place)
    judge = Judge(env, config.eval)
    assert [judge.solved(now, now._replace(state=now.state + d)) for d in (0.05, 0.2)] == [
        True,
        False,
    ]
    dense = build_env(configured("Reach", env__kwargs={"dense": True}).env)
    assert Judge(dense, config.eval).solved(now, now) is None
    seen = make_env("gym:toy_spaces:Reach-v0", method="dreamer").reset()[0]
    assert seen.keys() == Reach().observation_space.keys()


def test_dreamer_reads_a_small_grid_and_leaves_text_out():
    env = make_env("gym:toy_spaces:Grid-v0", method="dreamer")
    layout = Layout.of(env.observation_space, env.action_space)
    assert layout.read(env.reset()[0])["vector"].tolist() == [0, 1, 0, 0, *range(147)]
