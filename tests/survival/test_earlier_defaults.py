"""A run or a sweep that began under a default of 0.1.0 goes on under it."""

import json

import pytest
from toy_runs import make_run

from swm_ray.config.resolve import resolve
from swm_ray.storage.sweep_folder import SweepFolder, TrialRecord

CASES = [
    ("gym:CartPole-v1", {"method": "dreamer", "preset": "smoke"}, "env.frames", "auto"),
    ("gym:toy_spaces:Reach-v0", {"method": "swm", "preset": "smoke"}, "env.goal_keys", False),
    ("wall", {"method": "swm", "preset": "paper"}, "backbone.aspect", "stretch"),
]


@pytest.mark.parametrize(("env", "settings", "key", "old"), CASES)
def test_a_run(cli, tmp_path, env, settings, key, old):
    assert resolve(env, settings=settings.items()).flat()[key] != old
    run = make_run(tmp_path / "run", 1.0, env, settings=settings | {key: old})
    words = [f"{name}={value}" for name, value in settings.items()]
    ending = cli("train", "--env", env, *words, "--out", run, "--dry-run", "--json")
    section, name = key.split(".")
    assert json.loads(ending.out)["config"][section][name] == old
    insisted = f"{key}={resolve(env, settings=settings.items()).flat()[key]}"
    assert "with other settings" in cli("train", "--env", env, *words, insisted, "--out", run).err


def test_a_sweep(cli, tmp_path):
    (env, settings, key, old), out = CASES[0], tmp_path / "sweep"
    (spec := tmp_path / "spec.yaml").write_text(
        json.dumps(settings | {"env": env, "seeds": [0, 1]})
    )
    words = "tune", spec, "--out", out, "--dry-run", "--json"
    name = json.loads(cli(*words).out)["trials"][0]["name"]
    (make_run(out / name, 1.0, env, settings=settings | {key: old}) / "report.html").touch()
    trials = [TrialRecord(name, "CartPole-v1", 0, {}, "finished")]
    SweepFolder(out, "id", "sweep", "eval/return_mean", "max", settings, trials).save()
    assert [one["status"] for one in json.loads(cli(*words).out)["trials"]] == [
        "finished",
        "pending",
    ]
