import shlex
from dataclasses import replace

import pytest
from toy_runs import start

from swm_ray import InputError
from swm_ray.config.resolve import resolve
from swm_ray.engine.inputs import run_keys
from swm_ray.engine.keys import StageKeys, own_settings, stages_of
from swm_ray.engine.resume import check_accepts, claim, trained_config
from swm_ray.storage.run_folder import RunFolder, StageRecord
from swm_ray.swm.method import SparseWorldModel
from swm_ray.swm.stages import has_backbone

STAGES = stages_of(resolve())


def config(**settings):
    return resolve(settings=[(key.replace("__", "."), value) for key, value in settings.items()])


def run_with(path, stages):
    run = RunFolder(path)
    with claim(run, config()):
        for stage in stages:
            run.finish(stage, StageRecord("key", own_settings(config(), stage), 1.0))
    return RunFolder.open(path)


@pytest.mark.parametrize(
    ("key", "value"),
    [("dynamics.width", 64), ("dynamics.steps", 10), ("seed", 1), ("planner.name", "gd")],
)
def test_a_change_to_finished_work_is_refused_by_key(tmp_path, key, value):
    run = run_with(tmp_path, STAGES)
    with pytest.raises(InputError, match=f"{key} is .* there, and {value} here"):
        check_accepts(run, config(**{key: value}))


def test_a_stage_is_fixed_from_its_start_unless_it_fails(tmp_path):
    run, other = run_with(tmp_path, STAGES[:2]), config(sae__top_k=64, runtime__workers=1)
    check_accepts(run, other)
    start(run, "sae", StageKeys(config(), {}))
    with pytest.raises(InputError, match=r"sae\.top_k"):
        check_accepts(RunFolder(tmp_path), other)
    run.abandon("sae")
    check_accepts(RunFolder(tmp_path), other)


def test_a_larger_budget_reopens_later_stages_and_keeps_the_earlier_results(tmp_path):
    run = run_with(tmp_path, STAGES)
    run.results_path.write_text("first")
    with claim(run, config(sae__steps=10**6)):
        assert list(run.finished) == ["collect", "encode"]
    assert not run.results_path.exists()
    earlier = RunFolder.open(tmp_path / "earlier/1")
    assert (earlier.results_path.read_text(), earlier.config()) == ("first", config())


def test_more_episodes_keep_the_backbone_and_drop_the_trained_weights(tmp_path):
    run = run_with(tmp_path, STAGES)
    for name in ("backbone", "sae", "route", "dynamics"):
        run.weights(name).mkdir(parents=True)
    for _ in range(2):
        with claim(run, config(data__episodes=10**6)):
            assert [path.name for path in (tmp_path / "weights").iterdir()] == ["backbone"]
            assert has_backbone(run)


def test_an_edited_input_is_refused_while_its_stage_is_unfinished(tmp_path):
    run, before = run_with(tmp_path, []), {"env.entry_point: physics.py": "before"}
    start(run, "collect", keys := run_keys(run, config(), before), before)
    assert run_keys(RunFolder(tmp_path), config(), before).output("sae") == keys.output("sae")
    with pytest.raises(InputError, match=r"physics\.py has changed"):
        run_keys(RunFolder(tmp_path), config(), dict.fromkeys(before, "after"))


def test_a_revision_misses_the_cache_unless_the_run_has_begun_that_stage(tmp_path, monkeypatch):
    run, stages = run_with(tmp_path / "begun", []), SparseWorldModel().stages
    for stage in STAGES[:3]:
        start(run, stage, before := run_keys(run, config(), {}))
    later = [replace(one, revision=one.revision + (one.name == "sae")) for one in stages]
    monkeypatch.setattr(SparseWorldModel, "stages", later)
    new = run_keys(RunFolder(tmp_path / "new"), config(), {})
    assert [stage for stage in STAGES if new.output(stage) == before.output(stage)] == STAGES[:2]
    assert run_keys(run, config(), {}).output("plan") == before.output("plan")


def test_two_commands_cannot_hold_one_folder(tmp_path):
    with claim(RunFolder(tmp_path), config()), pytest.raises(InputError, match="another command"):
        claim(RunFolder(tmp_path), config()).__enter__()


def test_a_folder_of_other_files_is_left_alone(tmp_path):
    (tmp_path / "config.yaml").write_text("mine")
    with pytest.raises(InputError, match="is not a run"):
        claim(RunFolder(tmp_path), config()).__enter__()
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_a_printed_command_survives_a_shell(tmp_path):
    run = run_with(tmp_path / "my run's $HOME", [])
    with pytest.raises(InputError) as refusal:
        trained_config(run)
    words = shlex.split(str(refusal.value).split("`")[1])
    assert words[2:] == ["--config", str(run.config_path), "--out", str(run.path)]
