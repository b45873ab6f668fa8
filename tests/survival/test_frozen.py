"""What each release stored still opens and resumes. `python tests/freeze.py` made the samples."""

import json
import re
import runpy
import zipfile

import numpy as np
import pytest
import torch
from freeze import FOLDER, RELEASES, outputs
from safetensors.torch import save_file
from toy_cameras import EXAMPLES

import swm_ray
from swm_ray import InputError
from swm_ray.cameras import separate_views
from swm_ray.cluster.session import Session
from swm_ray.compare.output.folder import OutputFolder
from swm_ray.config.resolve import resolve
from swm_ray.data.dataset import Dataset
from swm_ray.dreamer.replay import Replay
from swm_ray.storage.analysis_record import read_analysis
from swm_ray.storage.bundle import read_bundle
from swm_ray.storage.run_folder import RunFolder
from swm_ray.storage.sweep_folder import SweepFolder
from swm_ray.swm.weights import StoredBackbone
from swm_ray.training.learner import Learner
from swm_ray.training.objective import Workers
from swm_ray.training.tensors import load_tensors


@pytest.fixture(autouse=True)
def _untracked(monkeypatch):
    """Making a database takes seconds."""
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "nonesuch://")


def again(frozen, name):
    """The command that repeats a sample's run."""
    data = ("--data", frozen / "dataset") if name == "swm" else ()
    return ("train", "--config", frozen / name / "config.yaml", "--out", frozen / name, *data)


def swm_runs(frozen):
    return [name for name in ("swm", "compact/run") if (frozen / name).exists()]


def tune_again(frozen):
    (spec := frozen / "spec.yaml").write_text(json.dumps(SweepFolder.open(frozen / "sweep").spec))
    return ("tune", spec, "--out", frozen / "sweep")


def unfinish(run, *stages):
    state = json.loads((run / "state.json").read_text())
    state["started"] = {stage: state["finished"].pop(stage)["settings"] for stage in stages}
    (run / "state.json").write_text(json.dumps(state))


def test_this_release_has_a_sample():
    assert RELEASES[-1] == swm_ray.__version__, "Run python tests/freeze.py"


def test_the_samples_give_their_recorded_outputs(frozen):
    found = outputs(frozen)
    for name, values in json.loads((frozen / "outputs.json").read_text()).items():
        np.testing.assert_allclose(found[name], values, atol=1e-3, err_msg=name)
    for manifest in frozen.rglob("manifest.json"):
        read_bundle(manifest.parent)


def test_finished_runs_and_trials_are_left_as_they_are(cli, frozen):
    for name in (*swm_runs(frozen), "dreamer"):
        stored = json.loads((frozen / name / "results.json").read_text())["metrics"]
        ending = cli(*again(frozen, name), "--json")
        assert "Ray:" not in ending.err
        assert json.loads(ending.out)["metrics"] == stored
    trials = json.loads(cli(*tune_again(frozen), "--dry-run", "--json").out)["trials"]
    assert [trial["status"] for trial in trials] == ["finished", "pending"]


def test_a_comparison_is_read_as_scores_and_written_again(cli, frozen):
    stored = json.loads((frozen / "compared/comparison.json").read_text())["methods"]
    ending = cli("compare", frozen / "compared/scores.csv", "--out", frozen / "other", "--json")
    found = json.loads(ending.out)["methods"]
    assert {name: one["mean"] for name, one in found.items()} == {
        name: one["mean"] for name, one in stored.items()
    }
    assert cli("compare", frozen / "dreamer", "--out", frozen / "compared").status == 0


def test_a_resume_under_another_preset_is_told_so(cli, frozen):
    ending = cli("train", "--env", "catch_continuous", "--out", frozen / "dreamer")
    assert "the preset is smoke there, and cpu here" in ending.err
    assert re.search(r"and \d+ more\n.*--config \S+/dreamer/config.yaml", ending.err)


def test_stored_analyses_are_drawn_again_from_their_bundles(cli, frozen):
    stored = read_analysis(frozen / "swm")
    (frozen / "swm/report.html").unlink()
    ending = cli(*again(frozen, "swm"))
    assert (ending.status, "Ray:" in ending.err) == (0, False), ending.err
    assert read_analysis(frozen / "swm") == stored
    assert "SSIM" in (frozen / "swm/report.html").read_text()


def test_swms_stages_are_found_in_the_cache(cli, frozen):
    for name in swm_runs(frozen):
        before = RunFolder(frozen / name)
        unfinish(before.path, *before.finished)
        ending = cli(*again(frozen, name), "--until", "dynamics")
        assert (ending.status, "Ray:" in ending.err) == (0, False), ending.err
        for stage, done in RunFolder(before.path).finished.items():
            assert done.key == before.finished[stage].key
            assert done.metrics == pytest.approx(before.finished[stage].metrics)


def trained_stages():
    for release in RELEASES:
        yield from ((release, "swm", stage) for stage in ("sae", "dynamics"))
        if release != "0.1.0":
            stages = "compress", "robust", "proposal", "subgoals", "dynamics"
            yield from ((release, "compact/run", stage) for stage in stages)


@pytest.mark.parametrize(("release", "run", "stage"), list(trained_stages()))
def test_swms_checkpoints_are_found_and_restore_whole(cli, frozen, monkeypatch, run, stage):
    def train(session, task, lineage, *_):
        (step,) = lineage.checkpoint_steps()
        learner = Learner(task, Workers(), torch.device("cpu"))
        learner.restore(lineage.checkpoint(step))
        learner.save(frozen / "saved")
        stored, saved = (load_tensors(p)[0] for p in (lineage.checkpoint(step), frozen / "saved"))
        torch.testing.assert_close({name: saved[name] for name in stored}, stored, atol=0, rtol=0)
        assert learner.update(task.batch(step, Workers()))["loss"].isfinite()
        raise KeyboardInterrupt

    monkeypatch.setattr(Session, "train", train)
    assert cli(*again(frozen, run), f"{stage}.steps=7").status == 130


def test_dreamers_checkpoint_is_found_and_restores_whole(frozen, start_trainer):
    run = RunFolder(frozen / "dreamer")
    config = resolve(file=run.config_path, settings=[("train.steps", 1120)])
    trainer, warnings = start_trainer(run.path, config)
    algorithm, exported = trainer.algorithm, load_tensors(run.weights("agent"))[0]
    assert not warnings
    assert {f"train/{k}": v for k, v in algorithm.counters.items()}.items() < run.metrics().items()
    for name, tensor in exported.items():
        np.testing.assert_array_equal(algorithm.weights()[f"model.{name}"], tensor)
    ((start, stop, chunks),) = algorithm.replay.get_state().values()
    assert (start, stop) == (0, 1100 + sum(chunk["first"].sum() for chunk in chunks))
    (optimisers,) = algorithm._on_learners(lambda learner: learner.optimisers.named.values())
    assert {int(s["step"]) for one in optimisers for s in one.state.values()} == {algorithm.updates}
    assert trainer.advance()[0] == 1120


def test_rllib_opens_dreamers_checkpoint_by_itself(cluster, frozen, monkeypatch, tmp_path):
    from swm_ray.rllib import DreamerATC

    monkeypatch.setattr("ray.tune.trainable.trainable.DEFAULT_STORAGE_PATH", str(tmp_path))
    (checkpoint,) = frozen.glob("dreamer/resume/*/checkpoints/*")
    algorithm = DreamerATC.from_checkpoint(str(checkpoint))
    try:
        for name, tensor in load_tensors(frozen / "dreamer/weights/agent")[0].items():
            np.testing.assert_array_equal(algorithm.weights()[f"model.{name}"], tensor)
        assert algorithm.agent_steps == 1100
    finally:
        algorithm.stop()


@pytest.mark.slow
def test_every_sample_is_carried_on_by_its_command(cli, cluster, frozen):
    swm = cli(*again(frozen, "swm"), "sae.steps=8", "eval.episodes=3")
    assert (swm.status, "sae: resuming from update 6" in swm.err) == (0, True), swm.err
    dreamer = cli(*again(frozen, "dreamer"), "train.steps=1150")
    assert (dreamer.status, "from agent step 1100" in dreamer.err) == (0, True), dreamer.err
    sweep = cli(*tune_again(frozen))
    assert (sweep.status, "1 of 2 trials are done" in sweep.err) == (0, True), sweep.err


READERS = {
    "dataset/dataset.json": lambda path: Dataset.open(path.parent),
    "dataset/episodes/*/manifest.json": lambda path: Dataset.open(path.parents[2]).store.verify(),
    "*/config.yaml": lambda path: swm_ray.load(path.parent),
    "*/state.json": lambda path: swm_ray.load(path.parent),
    "swm/analysis.json": lambda path: read_analysis(path.parent),
    "dreamer/weights/*/manifest.json": lambda path: swm_ray.load(path.parents[2]),
    "dreamer/resume/*/*/*/replay/replay.json": lambda path: Replay(1).load(path.parent, True),
    "compared/.comparison-files.json": lambda path: OutputFolder(path.parent),
    "sweep/sweep.json": lambda path: SweepFolder.open(path.parent),
}


def test_a_start_lends_its_backbone_once_the_file_has_gone(cli, cluster, frozen):
    words = "train", "--init", frozen / "swm", "--data", frozen / "dataset", "--until", "encode"
    assert (ending := cli(*words, "--out", frozen / "tuned")).status == 0, ending.err
    old, new = (swm_ray.load(frozen / "swm").backbone, RunFolder(frozen / "tuned"))
    lent = StoredBackbone(new.weights("backbone"), old.config).load()
    torch.testing.assert_close(lent.state_dict(), old.state_dict())
    save_file({"cls_token": torch.zeros(1, 1, old.width)}, other := frozen / "other.safetensors")
    assert "other backbone weights" in cli(*words, f"backbone.weights={other}", "--dry-run").err


def from_the_future(path):
    text, count = re.subn(r'(?m)^(format:| "format":) 1\b', r"\1 2", path.read_text())
    assert count == 1
    path.write_text(text)


def test_a_later_format_is_refused(frozen):
    for pattern, read in READERS.items():
        paths = list(frozen.glob(pattern))
        assert paths, pattern
        for path in paths:
            before = path.read_bytes()
            from_the_future(path)
            with pytest.raises(InputError, match=f"{path.name}: .*later release. Upgrade swm_ray"):
                read(path)
            path.write_bytes(before)


def test_what_a_later_release_cached_or_saved_is_refused_and_kept(cli, frozen, start_trainer):
    """Taking it for damaged would delete it."""
    (record,) = frozen.glob("dreamer/resume/*/*/*/progress.json")
    from_the_future(record)
    with pytest.raises(InputError, match="later release"):
        start_trainer(frozen / "dreamer", RunFolder(frozen / "dreamer").config())
    from_the_future(frozen / "dreamer/results.json")
    assert "later release" in cli("compare", frozen / "dreamer", "--out", frozen / "table").err

    unfinish(frozen / "swm", "sae", "route", "dynamics", "plan")
    (manifest,) = frozen.glob("swm_cache/sae/*/steps-6/manifest.json")
    from_the_future(manifest)
    ending = cli(*again(frozen, "swm"))
    assert (ending.status, "later release" in ending.err) == (2, True)
    assert record.exists()
    assert manifest.exists()


def test_a_data_set_with_cameras_and_rewards(tmp_path):
    with zipfile.ZipFile(FOLDER / "cameras.zip") as archive:
        archive.extractall(tmp_path)
    (dataset := Dataset.open(tmp_path)).verify()
    wrist, front = separate_views(dataset.store.frames([4]), dataset.cameras)
    assert (wrist.shape, front.shape) == ((1, 8, 8, 3), (1, 12, 16, 3))
    assert (np.unique(wrist).tolist(), np.unique(front).tolist()) == ([11], [244])
    assert dataset.store.outcomes(1).tolist() == [[0.5, 0], [2, 1]]


def test_the_example_runs_a_stored_export_as_it_runs_a_new_one(cli, frozen):
    with zipfile.ZipFile(FOLDER / "export.zip") as archive:
        archive.extractall(frozen / "stored")
    assert (ending := cli("export", frozen / "dreamer", "--out", frozen / "new")).status == 0
    assert "constant folding" not in ending.err
    example, env = (
        runpy.run_path(str(EXAMPLES / "exported.py")),
        swm_ray.make_env(frozen / "dreamer"),
    )
    stored, new = (example["ExportedPolicy"](frozen / name) for name in ("stored", "new"))
    for policy in (stored, new):
        example["play"](env, policy, steps=5)
    assert stored.feed["memory"].any()
    np.testing.assert_allclose(stored.feed["memory"], new.feed["memory"], atol=1e-5)
    np.testing.assert_allclose(stored.more, new.more, atol=1e-5)
