"""What the cpu preset chooses for a task that it has never seen."""

import json

import numpy as np
import pytest

from swm_ray.config.resolve import resolve
from swm_ray.swm.fitting import change_by_lag, timing

TASK = "gym:MountainCar-v0"


def circling(turn, steps=50):
    """Frames of two numbers, whose squared change over a lag is 1 - cos(turn * lag)."""
    angles = turn * np.arange(steps + 1)
    return [np.stack([np.cos(angles), np.sin(angles)], axis=1)]


def fit(episodes, **settings):
    values = timing(resolve(TASK, settings=settings.items()), episodes)
    keys = "dynamics.frameskip", "data.frame_stride", "dynamics.history", "planner.horizon"
    return [values[key] for key in (*keys, "planner.max_replans")]


@pytest.mark.parametrize(
    ("env", "settings", "model", "proposal"),
    [
        (TASK, {}, "compact", "learned"),
        ("pusht", {}, "compact", "learned"),
        ("wall", {}, "vit", "none"),
        ("wall", {"dynamics.model": "compact"}, "compact", "learned"),
        (TASK, {"dynamics.model": "vit"}, "vit", "none"),
        (TASK, {"dynamics.heads": 2}, "vit", "none"),
        (TASK, {"dynamics.regime": "full"}, "vit", "none"),
        (TASK, {"dynamics.proprio": True}, "vit", "none"),
        (TASK, {"preset": "paper"}, "vit", "none"),
        ("pusht", {"preset": "paper"}, "vit", "none"),
    ],
)
def test_the_model_brings_its_own_settings(env, settings, model, proposal):
    config = resolve(env, settings=settings.items())
    assert (config.dynamics.model, config.planner.proposal) == (model, proposal)
    assert config.backbone.layer == (3 if model == "compact" else None)


def test_the_change_by_lag_matches_the_formula():
    assert change_by_lag(circling(0.3), 4) == pytest.approx(1 - np.cos(0.3 * np.arange(1, 5)))


@pytest.mark.parametrize(
    ("episodes", "expected"),
    [
        (circling(0.02), [5, 5, 2, 5, 10]),
        (circling(0.5), [2, 2, 2, 8, 25]),
        (circling(2.0), [1, 1, 3, 8, 50]),
        (circling(0.02, steps=12), [2, 2, 2, 6, 25]),
        (circling(0.02, steps=3), [1, 1, 1, 3, 50]),
    ],
)
def test_faster_motion_and_shorter_episodes_get_shorter_steps(episodes, expected):
    assert fit(episodes) == expected


def test_what_the_user_sets_is_kept_and_the_rest_fits_it():
    assert fit(circling(2.0), **{"dynamics.frameskip": 4}) == [4, 4, 2, 7, 12]
    assert fit(circling(2.0), **{"data.frame_stride": 5, "planner.horizon": 2})[::3] == [5, 2]
    assert fit(circling(0.02), **{"data.steps": 32})[:2] == [4, 4]


def test_a_dry_run_shows_the_fitted_values_which_no_seed_changes(cli):
    endings = [
        cli("train", "--env", TASK, "--seed", seed, "--dry-run", "--json") for seed in (0, 1)
    ]
    first, second = (json.loads(ending.out)["config"] for ending in endings)
    assert first["fit"] == []
    assert first | {"seed": 1} == second
