"""Someone else's run folder is data."""

import hashlib
import json
import pickle
import sys
from pathlib import Path

import pytest

import swm_ray
from swm_ray import InputError, analyses
from swm_ray.config.trust import record_as_own, require_trust, trusting
from swm_ray.config.yaml_text import dump_yaml, read_yaml
from swm_ray.storage.files import read_json, write_json
from swm_ray.storage.run_folder import RunFolder


@pytest.fixture(autouse=True)
def _new_user(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.setattr(sys, "path", [*sys.path])


def rewrite(run, section, **values):
    tree = read_yaml(run / "config.yaml")
    tree[section] |= values
    (run / "config.yaml").write_text(dump_yaml(tree))


@pytest.mark.parametrize(
    ("section", "values"),
    [
        ("env", {"entry_point": "os:makedirs", "kwargs": {"name": "ran"}}),
        ("env", {"entry_point": "gym:planted:Planted-v0"}),
        ("env", {"entry_point": "swm_ray.storage.bundle:remove_bundle"}),
        ("env", {"kwargs": {"background": "${HOME}"}}),
        ("data", {"collector": "planted:walk"}),
        ("eval", {"success_rule": "planted:near"}),
    ],
)
def test_no_verb_or_function_runs_what_it_names(cli, frozen, monkeypatch, section, values):
    monkeypatch.chdir(frozen)
    run = frozen / "swm"
    (run / "planted.py").write_text("open('ran', 'w')")
    rewrite(run, "env", path=str(run))
    rewrite(run, section, **values)
    Path("spec.yaml").write_text(json.dumps({"preset": "smoke", "grid": {"sae.top_k": [2]}}))
    for words in (
        ("evaluate", run),
        ("analyse", run, "--data", "dataset"),
        ("train", "--config", run / "config.yaml", "--dry-run"),
        ("tune", "spec.yaml", "--config", run / "config.yaml", "--dry-run"),
    ):
        ending = cli(*words)
        assert (ending.status, "--trust-code" in ending.err) == (2, True), ending.err
    for call in (analyses.study, *[swm_ray.make_env] * (section == "env")):
        with pytest.raises(InputError, match="trust_code=True"):
            call(run)
    assert not Path("ran").exists()


def test_code_runs_with_the_flag_or_once_this_user_has_named_it(frozen):
    rewrite(run := frozen / "swm", "env", entry_point="toy_envs:Slider", kwargs={})
    with pytest.raises(InputError, match=r"env\.entry_point: toy_envs:Slider"):
        swm_ray.make_env(run)
    assert swm_ray.make_env(run, trust_code=True).unwrapped.tolerance == 0.05
    record_as_own(RunFolder(run).config())
    assert swm_ray.make_env(run).unwrapped.tolerance == 0.05


def test_a_strangers_arguments_cannot_send_your_secret_elsewhere(frozen, monkeypatch):
    monkeypatch.setenv("SIM_KEY", "mine")
    run, arguments = frozen / "swm", {"api_key": "${SIM_KEY}", "server": "ours"}
    rewrite(run, "env", entry_point="toy_envs:Slider", kwargs=arguments)
    record_as_own(config := RunFolder(run).config())
    require_trust(config, run / "config.yaml")
    rewrite(run, "env", kwargs=arguments | {"server": "theirs"})
    for overridden in ({}, {"tolerance": 1}):
        with pytest.raises(InputError, match="SIM_KEY"):
            swm_ray.make_env(run, **overridden)


def test_a_strangers_folder_supplies_no_module(frozen):
    rewrite(run := frozen / "swm", "env", path=str(frozen))
    config = RunFolder(run).config()
    assert require_trust(config, run / "config.yaml").env.path is None
    with trusting(True):
        assert require_trust(config, run / "config.yaml").env.path == str(frozen)


class Planted:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_a_checkpoint_that_holds_code_is_refused(frozen, start_trainer):
    (state,) = frozen.glob("dreamer/resume/*/*/*/algorithm_state.pkl")
    state.write_bytes(pickle.dumps(Planted(frozen / "ran")))
    record = read_json(state.with_name("progress.json"))
    record["sha256"][state.name] = hashlib.sha256(state.read_bytes()).hexdigest()
    write_json(state.with_name("progress.json"), record, sealed=True)
    with pytest.raises(InputError, match="more than numbers"):
        start_trainer(frozen / "dreamer", RunFolder(frozen / "dreamer").config())
    assert not (frozen / "ran").exists()
