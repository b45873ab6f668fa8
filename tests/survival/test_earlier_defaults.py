"""A run or a sweep that began under a default of 0.1.0 goes on under it."""

import json
from pathlib import Path

import pytest
from toy_runs import make_run

from swm_ray.config.resolve import resolve
from swm_ray.engine.checks import as_first_release
from swm_ray.engine.method import Ranking
from swm_ray.rllib import DreamerATCConfig
from swm_ray.storage.files import read_json, write_json
from swm_ray.storage.run_folder import RunFolder
from swm_ray.storage.sweep_folder import SweepFolder, TrialRecord
from swm_ray.sweep.driver import open_queue
from swm_ray.sweep.specs import read_spec
from swm_ray.sweep.trials import Design

# As 0.1.0 resolved them.
DREAMER_THEN = json.loads(Path(__file__).with_name("cpu-0.1.0.json").read_text())
CASES = [
    ("gym:CartPole-v1", {"method": "dreamer", "preset": "smoke"}, "env.frames", "auto"),
    ("gym:toy_spaces:Reach-v0", {"method": "swm", "preset": "smoke"}, "env.goal_keys", False),
    ("wall", {"method": "swm", "preset": "paper"}, "backbone.aspect", "stretch"),
]


def of_first_release(run):
    state = read_json(run / "state.json")
    del state["first_release"]
    write_json(run / "state.json", state)
    return run


@pytest.mark.parametrize(("env", "settings", "key", "old"), CASES)
def test_a_run(cli, tmp_path, env, settings, key, old):
    assert resolve(env, settings=settings.items()).flat()[key] != old
    run = make_run(tmp_path / "run", 1.0, env, settings=settings | {key: old})
    words = [f"{name}={value}" for name, value in settings.items()]
    assert "with other settings" in cli("train", "--env", env, *words, "--out", run).err
    RunFolder(of_first_release(run)).save()
    ending = cli("train", "--env", env, *words, "--out", run, "--dry-run", "--json")
    section, name = key.split(".")
    assert json.loads(ending.out)["config"][section][name] == old
    insisted = f"{key}={resolve(env, settings=settings.items()).flat()[key]}"
    assert "with other settings" in cli("train", "--env", env, *words, insisted, "--out", run).err
    (file := tmp_path / "mine.yaml").write_text(insisted.replace("=", ": "))
    ending = cli("train", "--env", env, *words, "--config", file, "--out", run)
    assert "with other settings" in ending.err


def test_a_sweep(cli, tmp_path):
    (env, settings, key, old), out = CASES[0], tmp_path / "sweep"
    (spec := tmp_path / "spec.yaml").write_text(
        json.dumps(settings | {"env": env, "seeds": [0, 1]})
    )
    words = "tune", spec, "--out", out, "--dry-run", "--json"
    name = json.loads(cli(*words).out)["trials"][0]["name"]
    (make_run(out / name, 1.0, env, settings=settings | {key: old}) / "report.html").touch()
    of_first_release(out / name)
    trials = [TrialRecord(name, "CartPole-v1", 0, {}, "finished")]
    SweepFolder(out, "id", "sweep", "eval/return_mean", "max", settings, trials).save()
    assert [one["status"] for one in json.loads(cli(*words).out)["trials"]] == [
        "finished",
        "pending",
    ]


@pytest.mark.parametrize("env", DREAMER_THEN)
def test_dreamers_runs_and_rllib_checkpoints_keep_all_of_the_cpu_preset(env):
    now = resolve(env, settings=[("method", "dreamer")])
    stored = {name: type(getattr(now, name))(**part) for name, part in DREAMER_THEN[env].items()}
    then = now.model_copy(update=stored)
    assert as_first_release(now, (), env) == then != now
    config = DreamerATCConfig().environment(env)
    config.training(settings=config.first_release_settings())
    assert {name: getattr(config.dreamer, name) for name in stored} == stored


def test_an_rllib_checkpoint_keeps_what_the_user_and_their_card_set(tmp_path):
    (card := tmp_path / "mine.yaml").write_text(
        "env: {entry_point: 'swm_ray.envs.catch:CatchEnv'}\n"
        "dreamer: {policy: {discount: 0.9}}\n"
        "presets: {cpu: {dreamer: {train: {batch: 12}}}}"
    )
    config = DreamerATCConfig().environment(str(card))
    assert config.dreamer.policy.discount == 0.9
    config.training(settings={"Train.Ratio": 64, "atc.offset": 20})
    config.settings = config.first_release_settings()
    train, policy = config.dreamer.train, config.dreamer.policy
    assert (train.batch, train.ratio, train.length, policy.discount) == (12, 64, 24, 0.9)


@pytest.mark.parametrize(("old", "stored"), [(True, [False] * 4), (False, [False, True] * 2)])
def test_all_of_a_sweeps_trials_get_the_defaults_of_the_release_that_began_it(
    tmp_path, old, stored
):
    spec = {"method": "dreamer", "env": ["catch", "catch_hard"]}
    spec["variants"] = [{"model.stored_states": False}, {"atc.offset": 2}]
    (path := tmp_path / "spec.yaml").write_text(json.dumps(spec))
    design, ranking = (
        Design(path, read_spec(path, {}), None, ()),
        Ranking("eval/return_mean", "max"),
    )
    first = design.trials()[0]
    settings = DREAMER_THEN["catch"] if old else first.settings
    run = make_run(tmp_path / "sweep" / first.name, None, "catch", settings=settings)
    if old:
        of_first_release(run)
    records = [TrialRecord(first.name, "catch", 0, first.settings)]
    SweepFolder(run.parent, "id", "sweep", *ranking, spec, records).save()
    open_queue(design, design.trials(), ranking, run.parent)
    assert [trial.config.model.stored_states for trial in design.trials()] == stored
