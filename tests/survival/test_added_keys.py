"""A release that adds a config key still takes up the runs of those before it."""

import functools
import shutil

import pytest
from pydantic import create_model

from swm_ray import InputError
from swm_ray.config import resolve as resolving
from swm_ray.config.added import ADDED
from swm_ray.config.dreamer import DreamerConfig, TrainConfig
from swm_ray.config.layers import all_keys, subsection
from swm_ray.config.methods import METHODS
from swm_ray.config.resolve import resolve
from swm_ray.config.section import flatten
from swm_ray.config.yaml_text import read_yaml
from swm_ray.data.run_folder import RunFolder
from swm_ray.fingerprints import run_keys
from swm_ray.runtime.tracking import run_entry


def unlisted(frozen, method):
    """The schema's keys that a release lacked, and that `ADDED` does not give their default."""
    schema, stored = METHODS[method].schema, flatten(read_yaml(frozen / method / "config.yaml"))
    known = {key.rsplit(".", cut)[0] for key in stored for cut in range(key.count(".") + 1)}
    faults = []
    for key in set(all_keys(schema)) - known:
        *sections, name = key.split(".")
        owner = functools.reduce(subsection, sections, schema)
        if not (subsection(owner, name) or key.startswith("runtime.")):
            default = flatten(owner.model_construct().model_dump(mode="json"))[name]
            faults += [] if (key, default) in ADDED[method].items() else [key]
    return faults


@pytest.mark.parametrize("method", METHODS)
def test_every_key_that_a_release_lacked_is_listed_with_its_default(frozen, method):
    assert not unlisted(frozen, method), "List them in swm_ray/config/added.py"


@pytest.fixture
def add_key(monkeypatch, tmp_path):
    """Makes this the release with `train.noise`, which the smoke preset turns on."""

    def add():
        train = create_model("Train", __base__=TrainConfig, noise=(float, 0.0))
        schema = create_model("Later", __base__=DreamerConfig, train=(train, train()))
        monkeypatch.setitem(METHODS, "dreamer", METHODS["dreamer"]._replace(schema=schema))
        presets = shutil.copytree(resolving._PRESET_FILES, tmp_path / "presets")
        with (presets / "dreamer/smoke.yaml").open("a") as preset:
            preset.write("train.noise: 0.5\n")
        monkeypatch.setattr(resolving, "_PRESET_FILES", presets)

    return add


def test_an_unlisted_key_is_noticed(frozen, add_key, monkeypatch):
    add_key()
    run = RunFolder(frozen / "dreamer")
    assert unlisted(frozen, "dreamer") == ["train.noise"]
    with pytest.raises(InputError, match=r"train\.noise"):
        run.check_accepts(run.config())
    monkeypatch.setitem(ADDED["dreamer"], "train.noise", 0.5)
    assert unlisted(frozen, "dreamer") == ["train.noise"]


def test_a_listed_key_changes_nothing_for_an_older_run_until_it_is_used(
    frozen, add_key, monkeypatch
):
    run = RunFolder(frozen / "dreamer")
    identity = run_entry(run, run.config()).identity
    add_key()
    monkeypatch.setitem(ADDED["dreamer"], "train.noise", 0.0)
    assert not unlisted(frozen, "dreamer")
    for config in (run.config(), resolve(file=run.config_path)):
        run.check_accepts(config)
        assert run.is_complete(config)
        assert (run.path / "resume" / run_keys(run, config, {}).lineage("train")).exists()
        assert run_entry(run, config).identity == identity

    assert resolve("catch", settings=[("preset", "smoke")]).train.noise == 0.5
    used = resolve(file=run.config_path, settings=[("train.noise", 0.5)])
    assert not (run.path / "resume" / run_keys(run, used, {}).lineage("train")).exists()
    with pytest.raises(InputError, match=r"train\.noise is 0\.0 there, and 0\.5 here"):
        run.check_accepts(used)
