"""The learned distance, and the choice of a subgoal."""

import math
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.testing import assert_close
from toy_cameras import BallInBox, untrained

from swm_ray.config.resolve import resolve
from swm_ray.data.episodes import EpisodeStore, Excerpt
from swm_ray.errors import InputError
from swm_ray.swm.compact.settings import SubgoalConfig
from swm_ray.swm.compact.subgoals import (
    Detour,
    DistanceObjective,
    Subgoals,
    SubgoalSizes,
    expectile_loss,
)
from swm_ray.swm.jobs.recorded import Recorded
from swm_ray.swm.jobs.subgoals import SubgoalTask
from swm_ray.training.objective import Workers

FAR = {"dynamics.model": "compact", "planner.subgoals": True, "planner.mpc.execute": 1}


def test_the_expectile_loss_matches_a_worked_example():
    losses = expectile_loss(torch.tensor([6.0, 2.0]), torch.tensor([2.0, 6.0]), optimism=0.8)
    assert_close(losses, torch.tensor([0.8, 0.2]) * math.log(2) ** 2)


def test_the_distance_goes_round_a_wall_by_steps_of_different_episodes():
    """The two ends of a U lie 2 apart, and 10 single steps along it."""
    torch.manual_seed(0)
    left = [[0.0, y] for y in range(4, -1, -1)]
    places = torch.tensor([*left, [1, 0], *([2, y] for _, y in reversed(left))])
    model = Subgoals(SubgoalConfig(hidden=32, blocks=1, batch=128), SubgoalSizes(2, 1, 1, 1))
    model.distance.scale.fit(torch.stack([places[:-1], places[1:]], dim=1))
    objective, optimiser = DistanceObjective(model), torch.optim.Adam(model.parameters(), 5e-3)
    for _ in range(1200):
        now, goals = torch.randint(11, (2, 128))
        then = (now + 2 * torch.randint(2, (128,)) - 1).clamp(0, 10)
        optimiser.zero_grad()
        objective(
            Detour(places[now], places[then], places[goals], torch.ones(128))
        ).value.backward()
        optimiser.step()
    to_end = model.distance(places, places[-1].expand(11, -1)).detach()
    assert (to_end.diff() < 0).all()
    assert 9 < to_end[0] < 22


def test_the_subgoal_is_the_best_imagined_end_of_the_nearest_segments():
    model = Subgoals(SubgoalConfig(ahead=1), SubgoalSizes(1, 3, 1, 1))
    model.starts = torch.tensor([[0.1], [-0.2], [5.0]])
    model.actions = torch.tensor([-1.0, 2.0, 9.0]).view(3, 1, 1)
    model.distance.forward = lambda latents, goals: (latents - goals).abs()[:, 0]
    for count, best in ((1, -1.0), (2, 2.0), (64, 9.0)):
        chosen = model.choose(torch.zeros(1), torch.tensor([9.0]), lambda moves: moves[:, 0], count)
        assert [part.tolist() for part in chosen] == [[[best]], [[[best]]]]


def test_no_held_out_frame_is_a_segment_or_trains_the_distance(tmp_path):
    episodes, held = EpisodeStore(tmp_path, [range(4)]), np.array([False, True, False, True])
    nothing, frames = np.zeros((9, 0), np.float32), np.zeros((9, 2, 2, 3), np.uint8)
    one = Excerpt(frames, nothing, nothing, np.ones((8, 1), np.float32))
    episodes.write_episodes(0, [one] * 4, frame_stride=1)
    latents = np.random.default_rng(0).normal(size=(36, 2)).astype(np.float32)
    latents[held.repeat(9)] = np.nan
    store = SimpleNamespace(gather=lambda name, rows: latents[rows])
    task = SubgoalTask(SubgoalConfig(), 0, Recorded(episodes, held, 1), store)
    model, batch = task.build(), task.read(range(2), Workers())
    assert len(model.starts) == 12
    assert all(part.isfinite().all() for part in (*model.state_dict().values(), *batch))
    assert math.isnan(task.validate(model, torch.device("cpu"))["loss"])


@pytest.mark.parametrize(("steps", "planned"), [(2.0, 25), (5.1, 30), (9.9, 40), (10.1, 15)])
def test_a_plan_is_as_long_as_a_near_goal_needs_and_a_far_one_gets_a_subgoal(steps, planned):
    model, env = untrained(**FAR, **{"eval.budget": 100, "planner.lengthen": True}), BallInBox()
    model.subgoals.distance.forward = lambda latents, goals: torch.full((len(latents),), steps)
    policy, (seen, goal) = model.policy(), (env.reset(seed=seed)[0] for seed in range(2))
    policy.reset(goal)
    policy.act(seen)
    (plan,) = policy.plans
    assert (len(plan.actions), plan.subgoal is not None) == (planned, steps > 10)
    assert len(model.search(seen, goal, (), None, 0, horizon=1, left=2).actions) == 10
    assert len(model.plan(seen, goal)) == 25
    flat = model.policy(subgoals=False)
    flat.reset(goal)
    assert np.array_equal(flat.act(seen), plan.actions[0]) == (steps < 5)


def test_by_default_a_long_learned_distance_does_not_put_off_the_arrival():
    model, env = untrained(**FAR), BallInBox()
    model.subgoals.distance.forward = lambda latents, goals: torch.full((len(latents),), 4.0)
    seen, goal = (env.reset(seed=seed)[0] for seed in range(2))
    assert len(model.search(seen, goal, (), None, 0, horizon=1, left=9).actions) == 5


@pytest.mark.parametrize(("env", "trusted"), [("pusht", True), ("gym:Pendulum-v1", False)])
def test_the_learned_distance_is_a_default_only_where_episodes_head_for_goals(env, trusted):
    planner = resolve(env, settings={"method": "swm"}.items()).planner
    assert (planner.subgoals, planner.lengthen) == (trusted, trusted)


def test_a_model_without_subgoals_says_so():
    model, seen = untrained(**FAR | {"planner.subgoals": False}), BallInBox().reset(seed=0)[0]
    (policy := model.policy(subgoals=True)).reset(seen)
    with pytest.raises(InputError, match="trained without"):
        policy.act(seen)
