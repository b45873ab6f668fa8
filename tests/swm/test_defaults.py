"""What the cpu preset chooses for a task that it has never seen."""

import json

import numpy as np
import pytest
from toy_datasets import smooth_takes

from swm_ray import InputError
from swm_ray.cli.train import _default_out
from swm_ray.config.resolve import resolve
from swm_ray.swm.fitting import change_by_lag, fitted, moving_part, timing

TASK = "gym:MountainCar-v0"


def circling(turn, steps=50):
    """Frames of two numbers, whose squared change over a lag is 1 - cos(turn * lag)."""
    angles = turn * np.arange(steps + 1)
    return [np.stack([np.cos(angles), np.sin(angles)], axis=1)]


def fit(episodes, **settings):
    values = timing(resolve(TASK, settings=settings.items()), episodes, 100)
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


def test_a_thing_that_rests_and_then_darts_gets_short_model_steps():
    places = np.eye(5)[np.arange(51) // 12]  # each move takes it as far as any
    assert fit([places])[0] == 1


@pytest.mark.parametrize(
    ("episodes", "expected"),
    [
        (circling(0.02), [5, 5, 2, 5, 10]),
        (circling(0.5), [2, 2, 2, 13, 25]),
        (circling(2.0), [1, 1, 3, 13, 50]),
        (circling(0.02, steps=12), [2, 2, 2, 6, 25]),
        (circling(0.02, steps=3), [1, 1, 1, 3, 50]),
    ],
)
def test_faster_motion_and_shorter_episodes_get_shorter_steps(episodes, expected):
    assert fit(episodes) == expected


def test_what_the_user_sets_is_kept_and_the_rest_fits_it():
    assert fit(circling(2.0), **{"dynamics.frameskip": 4}) == [4, 4, 2, 7, 12]
    assert fit(circling(2.0), **{"data.frame_stride": 5, "planner.horizon": 2})[::3] == [5, 2]
    assert fit(circling(0.02), **{"data.steps": 101})[:2] == [5, 1]
    assert fit(circling(0.02), **{"data.steps": 8})[:2] == [1, 1]
    assert fit(circling(0.02), **{"data.frame_stride": 3})[:2] == [3, 3]
    assert fit(circling(0.02), **{"planner.mpc.execute": 8})[3] == 8


def test_a_dry_run_shows_the_fitted_values_which_no_seed_changes(cli):
    endings = [
        cli("train", "--env", TASK, "--seed", seed, "--dry-run", "--json") for seed in (0, 1)
    ]
    first, second = (json.loads(ending.out)["config"] for ending in endings)
    assert first["fit"] == []
    assert first | {"seed": 1} == second


@pytest.mark.parametrize(
    ("turn", "lasts", "steps", "count"),
    [(0.02, 100, 100, 2000), (0.02, 50, 100, 3900), (2.0, 100, 50, 900), (2.0, 9, 50, 4200)],
)
def test_about_as_many_frames_are_collected_of_any_task(turn, lasts, steps, count):
    values = timing(resolve(TASK), circling(turn, min(lasts, 50)), lasts)
    assert (values["data.steps"], values["data.episodes"]) == (steps, count)


def test_the_crop_keeps_what_moves_and_what_differs_between_episodes():
    frames = np.random.default_rng(0).integers(100, 110, (2, 3, 100, 100, 3), np.uint8)
    assert moving_part(frames) is None
    frames[0, 1, 20:30, 41:45, 2] = 0
    assert moving_part(frames) == (0.3, 0.12, 0.56, 0.38)
    frames[1, :, 61, 80] = 255
    assert moving_part(frames) == (0.36, 0.14, 0.86, 0.68)
    frames[1, 0, 95, 5] = 255
    assert moving_part(frames) is None


def test_a_budget_does_not_change_the_default_folder():
    def folder(**settings):
        return _default_out(resolve(TASK, settings=settings.items()), TASK).name

    assert folder() == folder(**{"data.episodes": 5000}) == "MountainCar-v0"
    assert folder(**{"dynamics.frameskip": 5}) != folder()


def test_episodes_too_short_for_the_usual_window_are_accepted(cli):
    task = "env.entry_point=toy_envs:Briefed", "env.name=e", "env.camera=rgb", "env.kwargs.lasts=3"
    ending = cli("train", *task, "--dry-run", "--json")
    assert json.loads(ending.out)["config"]["dynamics"]["frameskip"] == 1, ending.err


def test_imported_episodes_are_fitted_and_keep_every_frame(cli, tmp_path):
    for number, take in enumerate(smooth_takes((21,) * 4)):
        (source := tmp_path / "source").mkdir(exist_ok=True)
        np.savez(source / f"{number}.npz", image=take.frames, action=take.actions)
    assert cli("dataset", "import", source, "--out", tmp_path / "data").status == 0
    config = json.loads(cli("train", "--data", tmp_path / "data", "--dry-run", "--json").out)[
        "config"
    ]
    assert (config["dynamics"]["model"], config["dynamics"]["frameskip"]) == ("compact", 2)
    assert config["data"]["steps"] == 100  # which the cache's key reads, so it is not fitted
    assert (config["data"]["episodes"], config["data"]["frame_stride"]) == (4, 1)


def test_a_resumed_run_keeps_what_was_fitted_unless_that_depended_on_a_changed_key():
    stored = fitted(resolve(TASK, settings=[("backbone.crop", [0, 0, 0.5, 0.5])]))
    assert (
        fitted(resolve(TASK, settings=[("dynamics.steps", 9999)]), stored).backbone
        == stored.backbone
    )
    assert (
        fitted(resolve(TASK, settings=[("eval.goal_steps", 9)]), stored).backbone != stored.backbone
    )


def test_the_crop_covers_episodes_as_long_as_those_that_are_collected():
    short, long = (
        fitted(resolve(TASK, settings=[("data.steps", n)])).backbone.crop for n in (100, 200)
    )
    assert long[2] - long[0] > short[2] - short[0]


def test_a_sweep_never_changes_the_model_unasked(cli, tmp_path):
    (spec := tmp_path / "spec.yaml").write_text(
        json.dumps({"env": TASK, "grid": {"dynamics.regime": ["topk", "full"]}})
    )
    assert "differ in dynamics.model" in cli("tune", spec, "--dry-run").err
    assert cli("tune", spec, "dynamics.model=vit", "--dry-run").status == 0


def test_the_horizon_reaches_past_the_steps_that_were_looked_at():
    settings = {"eval.goal_steps": 100, "dynamics.frameskip": 5}
    assert fit(circling(0.01, 50), **settings)[3] == 13


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"planner.name": "cem", "eval.budget": 100}, "one plan has 25 steps"),
        ({"eval.state_entries": [0, 1]}, "changes the distance alone"),
    ],
)
def test_an_evaluation_key_that_does_less_than_it_seems_to_is_named(settings, said, capsys):
    resolve("pusht", settings=settings.items())
    assert said in capsys.readouterr().err


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"planner.mpc.inner": "follow", "planner.proposal": "none"}, "needs a planner.proposal"),
        ({"eval.state_entries": [0, 0]}, "twice"),
    ],
)
def test_senseless_evaluations_are_refused(settings, said):
    with pytest.raises(InputError, match=said):
        resolve("pusht", settings=settings.items())
