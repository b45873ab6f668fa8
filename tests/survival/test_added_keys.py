"""A release that adds a config key still takes up the runs of those before it."""

import functools
import json

import pytest
from freeze import RELEASES
from pydantic import create_model

from swm_ray import InputError
from swm_ray.config.layers import all_keys, subsection
from swm_ray.config.methods import SHIPPED_METHODS, find_method
from swm_ray.config.resolve import resolve
from swm_ray.config.section import flatten
from swm_ray.config.yaml_text import read_yaml
from swm_ray.dreamer.settings import DreamerConfig, TrainConfig
from swm_ray.engine.inputs import run_keys
from swm_ray.engine.resume import check_accepts, is_complete
from swm_ray.storage.run_folder import RunFolder
from swm_ray.tracking.tracker import run_entry


def unlisted(frozen, method):
    """The schema's keys that a release lacked, and that `added` does not give their default."""
    schema, stored = find_method(method).schema, flatten(read_yaml(frozen / method / "config.yaml"))
    known = {key.rsplit(".", cut)[0] for key in stored for cut in range(key.count(".") + 1)}
    faults = []
    for key in set(all_keys(schema)) - known:
        *sections, name = key.split(".")
        owner = functools.reduce(subsection, sections, schema)
        if not (subsection(owner, name) or key.startswith("runtime.")):
            default = flatten(owner.model_construct().model_dump(mode="json"))[name]
            faults += [] if (key, default) in schema.added.items() else [key]
    return faults


@pytest.mark.parametrize("method", SHIPPED_METHODS)
def test_every_key_that_a_release_lacked_is_listed_with_its_default(frozen, method):
    assert not unlisted(frozen, method), "List them in the schema's `added`"


@pytest.mark.parametrize("release", RELEASES[1:])
def test_the_values_that_enter_no_hash_stay_as_they_were_released(frozen):
    """Otherwise a new default would find what was cached under the old one."""
    for method, released in json.loads((frozen / "added.json").read_text()).items():
        added = json.loads(json.dumps(find_method(method).schema.added))
        assert {key: added[key] for key in released} == released, "Set the new value in a preset"


@pytest.fixture
def add_key(monkeypatch):
    """Makes this the release with `train.noise`, which the smoke preset turns on."""

    def add():
        train = create_model("Train", __base__=TrainConfig, noise=(float, 0.0))
        schema = create_model("Later", __base__=DreamerConfig, train=(train, train()))
        method, preset = type(find_method("dreamer")), find_method("dreamer").preset
        monkeypatch.setattr(method, "schema", schema)
        monkeypatch.setattr(method, "preset", lambda _, name: preset(name) | {"train.noise": 0.5})

    return add


def test_an_unlisted_key_is_noticed(frozen, add_key, monkeypatch):
    add_key()
    run = RunFolder(frozen / "dreamer")
    assert unlisted(frozen, "dreamer") == ["train.noise"]
    with pytest.raises(InputError, match=r"train\.noise"):
        check_accepts(run, run.config())
    monkeypatch.setitem(DreamerConfig.added, "train.noise", 0.5)
    assert unlisted(frozen, "dreamer") == ["train.noise"]


def test_a_listed_key_changes_nothing_for_an_older_run_until_it_is_used(
    frozen, add_key, monkeypatch
):
    run = RunFolder(frozen / "dreamer")
    identity = run_entry(run, run.config()).identity
    add_key()
    monkeypatch.setitem(DreamerConfig.added, "train.noise", 0.0)
    assert not unlisted(frozen, "dreamer")
    for config in (run.config(), resolve(file=run.config_path)):
        check_accepts(run, config)
        assert is_complete(run, config)
        assert (run.path / "resume" / run_keys(run, config, {}).lineage("train")).exists()
        assert run_entry(run, config).identity == identity

    assert resolve("catch", settings=[("preset", "smoke")]).train.noise == 0.5
    used = resolve(file=run.config_path, settings=[("train.noise", 0.5)])
    assert not (run.path / "resume" / run_keys(run, used, {}).lineage("train")).exists()
    with pytest.raises(InputError, match=r"train\.noise is 0\.0 there, and 0\.5 here"):
        check_accepts(run, used)
