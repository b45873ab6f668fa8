"""`swm-ray analyse` on whole runs, and the same analyses in a notebook."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from browser import needs_browser, visit
from manual import blocks

import swm_ray
from swm_ray import InputError, analyses
from swm_ray.cli.main import main
from swm_ray.data.splits import Split
from swm_ray.engine.resume import is_complete
from swm_ray.storage.analysis_record import analysis_metrics, read_analysis
from swm_ray.storage.run_folder import RunFolder
from swm_ray.swm.interpret.analyst import SwmAnalyst
from swm_ray.swm.interpret.conditions import Condition
from swm_ray.tracking.tracker import open_client, tracking_uri

NAME = "<img src=x onerror=\"console.error('run')\"> & co"
BROWSE = """
const atlas = document.getElementById("atlas"), get = name => atlas.querySelector(`[name=${name}]`);
const column = at => [...atlas.querySelectorAll("tbody tr")].map(row => row.cells[at].textContent);
const type = (name, value) => { get(name).value = value; get(name).oninput() };
const seen = {title: document.querySelector("h1").textContent, selectivity: column(3).map(Number)};
atlas.querySelector("th[data-key=unit] button").click();
seen.first = column(0).map(Number);
get("next").click();
seen.second = column(0).map(Number);
type("follows", 1);
seen.follows = column(1);
type("follows", ""); type("kind", 3); type("unit", 3);
seen.one = column(0);
seen.broken = [...document.images].filter(image => !image.naturalWidth).length;
seen.overflow = document.documentElement.scrollWidth - document.documentElement.clientWidth;
return seen;
"""


@pytest.fixture(scope="module")
def dense(smoke_run, tmp_path_factory):
    """It ends with one analysis, as a trial of a sweep can."""
    run = tmp_path_factory.mktemp("baseline") / "<b>dense"
    settings = ["dynamics.regime=dense", "analysis.after_training=probes", "eval.episodes=1"]
    shutil.copytree(smoke_run.parent / "swm_cache", run.parent / "swm_cache")
    assert main(["train", "--preset", "smoke", "--out", str(run), *settings]) == 0
    return run


@pytest.fixture(scope="module")
def run(smoke_run, dense, tmp_path_factory):
    """A copy, away from its cache."""
    moved = shutil.copytree(smoke_run, tmp_path_factory.mktemp("analysed") / NAME)
    assert main(["analyse", str(moved), "--baseline", str(dense)]) == 0
    return moved


@pytest.fixture(scope="module")
def study(run, dense):
    return analyses.study(run, dense)


def logged(run):
    client = open_client(tracking_uri(run.parent))
    (found,) = client.search_runs([client.get_experiment_by_name("swm_ray").experiment_id])
    return found, {file.path for file in client.list_artifacts(found.info.run_id)}


def test_every_analysis_reaches_the_record_the_page_and_mlflow(run, smoke_run):
    record = json.loads((run / "analysis.json").read_text())
    assert record["format"] == 1
    assert record["made"].keys() == {*SwmAnalyst.parts} > {"probes", "iou", "ssim", "overlap"}
    skipped = json.dumps(record).count('"skipped"')
    assert (skipped, record["ssim"]["lpips"]) == (
        1,
        {"skipped": "analysis.ssim.lpips_weights is null"},
    )
    assert record["shifts"]["looks"] == ["none", "colour", "background", "light"]
    assert (run / "results.json").read_bytes() == (smoke_run / "results.json").read_bytes()
    metrics, (found, files) = analysis_metrics(record), logged(run)
    assert {"iou/dynamics/dense/chance", "shifts/dense/looks/light/moved_units/success_rate"} < {
        *metrics
    }
    assert found.data.metrics.items() >= metrics.items()
    assert {"decoder/held_out_loss", "plan/success_rate"} < found.data.metrics.keys()
    assert {"analysis.json", "report.html"} < files
    page = (run / "report.html").read_text()
    assert all(f'id="{part}-section"' in page for part in SwmAnalyst.parts)
    assert not any(text in page for text in ("<img src=x", "<b>dense", 'src="http', 'href="http'))


@needs_browser
def test_the_page_opens_offline_and_its_atlas_sorts_and_filters(run, tmp_path):
    seen, console = visit(run / "report.html", BROWSE, tmp_path)
    assert (console, seen["title"], seen["broken"], seen["overflow"]) == ([], NAME, 0, 0)
    assert seen["selectivity"] == sorted(seen["selectivity"], reverse=True)
    numbers = seen["first"] + seen["second"]
    assert (numbers, len(numbers)) == (sorted(set(numbers)), 16)
    assert (set(seen["follows"]), seen["one"]) == ({"y"}, ["3"])
    assert visit(run / "report.html", "unknown()", tmp_path)[1]


def test_a_run_can_end_with_an_analysis_and_be_compared_by_it(cli, run, dense):
    record = read_analysis(dense)
    assert list(record["made"]) == ["probes"]
    assert record["probes"]["goal"]["dense"] == read_analysis(run)["probes"]["goal"]["dense"]
    assert logged(dense)[0].data.metrics.items() >= analysis_metrics(record).items()
    config = RunFolder(dense).config()
    assert is_complete(RunFolder(dense), config)
    for change in ({"after_training": ("probes", "atlas")}, {"clip_steps": 2}):
        other = config.model_copy(update={"analysis": config.analysis.model_copy(update=change)})
        assert not is_complete(RunFolder(dense), other)
    ending = cli("compare", run, dense, "--metric", "probes/action/dense/value")
    assert "Goal, sparse  Goal, dense  Goal, majority  Action, sparse" in ending.out
    assert f"{record['probes']['action']['dense']['value']:.3f}" in ending.out


def test_the_same_command_again_computes_nothing(cli, run, dense):
    before = (run / "analysis.json").read_bytes()
    ending = cli("analyse", run, "--baseline", dense, "--json")
    assert (ending.status, "Ray:" in ending.err) == (0, False)
    assert json.loads(ending.out)["overlap"] == json.loads(before)["overlap"]
    assert (run / "analysis.json").read_bytes() == before


@pytest.mark.slow
def test_more_tasks_add_to_those_played_and_other_analyses_stay(cli, run, tmp_path):
    copy = shutil.copytree(run.parent, tmp_path / "all") / NAME
    played = {path: path.stat().st_mtime_ns for path in copy.glob("analyses/attempts/*/*")}
    dropped = [f"analysis.shifts.looks.{look}=null" for look in ("colour", "background")]
    ending = cli("analyse", copy, "--only", "Shifts", "analysis.tasks=2", *dropped)
    assert "plan      4/8 episodes" in ending.err
    assert all(path.stat().st_mtime_ns == time for path, time in played.items())
    before, after = read_analysis(run), read_analysis(copy)
    assert (after["revision"], after["iou"]) == (2, before["iou"])
    assert "--baseline" in after["shifts"]["dense"]["skipped"]
    assert logged(copy)[0].data.metrics["shifts/sparse/looks/light/all_units/tasks"] == 2


def test_a_notebook_gets_the_commands_numbers(run, study):
    record = read_analysis(run)
    for part in ("iou", "overlap", "ssim"):
        found = {"made": [part], part: getattr(analyses, part)(study).numbers}
        stored = analysis_metrics(record | {"made": [part]})
        assert analysis_metrics(found) == pytest.approx(stored, abs=2e-3)


def test_the_manuals_notebook_runs_without_ray(run, tmp_path):
    (tmp_path / "runs").mkdir()
    (tmp_path / "runs/wall").symlink_to(run)
    before = sorted(run.rglob("*"))
    script = "\n".join(
        [*blocks("analysis.md", "python"), "import sys; assert 'ray' not in sys.modules"]
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert sorted(run.rglob("*")) == before


def test_the_sample_is_the_runs_own_episodes_and_split(study, smoke_run):
    held = np.flatnonzero(Split().held_out(12, 0.25))
    assert set(study.held_out.episodes) == set(held)
    assert set(study.training.episodes) == set(range(12)) - set(held)
    shard = next(smoke_run.parent.glob("swm_cache/episodes/*/00000000-*"))
    clips, rows = study.held_out, np.arange(6)  # of episode 3
    assert np.array_equal(clips.states[rows], np.load(shard / "states.npy")[18:24])
    assert np.array_equal(
        clips.read("actions", rows[:5]).reshape(25, 2), np.load(shard / "actions.npy")[75:100]
    )
    assert list(clips.moving) == ["agent"]
    centres = [np.argwhere(mask[0]).mean(axis=0)[::-1] * 65 / 112 for mask in clips.masks(rows)]
    np.testing.assert_allclose(centres, clips.states[rows], atol=2)


def test_the_unchanged_condition_is_the_runs_own_evaluation(run, study):
    (evaluation,) = run.glob("evaluations/*/000000/manifest.json")
    stored = json.loads(evaluation.read_text())["outcome"]
    own, shifted = (study.attempt(Condition("sparse", look=look), 0) for look in (None, "light"))
    assert own.endings["planner"].errors == pytest.approx(stored["endings"]["planner"]["errors"])
    assert (shifted.start, shifted.goal) == (stored["start"], stored["goal"])
    assert shifted.endings["planner"] != own.endings["planner"]


def test_dropping_unmoved_units_changes_the_plan(study):
    start, goal = (swm_ray.make_env("wall").reset(seed=seed)[0] for seed in (0, 1))
    dropping = analyses.drop_unmoved(study)
    assert 0 < dropping.blind.held.sum() < 1536
    assert not np.array_equal(dropping.plan(start, goal), study.model.plan(start, goal))
    with pytest.raises(InputError, match="probes takes what"):
        analyses.probes("runs/wall")


def test_imagining_through_the_api_equals_the_analyses_rollout(study):
    clips, space, env = study.held_out, study.spaces["sparse"], swm_ray.make_env("wall")
    windows = study.windows(3, 1)
    before, now = (
        env.reset(options={"state": state})[0] for state in clips.states[windows.seen[0]]
    )
    past, *future = clips.read("actions", windows.seen[0, 0] + np.arange(4))
    imagined = study.model.imagine(now, np.concatenate(future), history=[(before, past)])
    expected = space.imagine(clips, windows)[0]
    assert (imagined - expected).norm() < 0.1 * expected.norm()
    other = study.model.imagine(now, -np.concatenate(future), history=[(before, past)])
    assert (imagined - expected).norm() < (other - expected).norm()


def test_held_units_reach_codes_predictions_frames_and_plans(run):
    model, env = swm_ray.load(run), swm_ray.make_env("wall")
    start, goal = (env.reset(seed=seed)[0]["image"] for seed in (0, 1))
    codes = model.encode([start]).to_dense()
    strongest, silent = codes.sum(dim=(0, 1)).argsort()[[-1, 0]]
    held = model.with_units({strongest: 0}).with_units({np.int64(silent): 50.0})
    expected = codes.index_fill(2, strongest, 0).index_fill(2, silent, 50)
    assert torch.equal(held.encode([start]).to_dense(), expected)
    assert torch.equal(model.encode([start]).to_dense(), codes)
    actions = model.plan(start, goal)
    assert (held.imagine(start, actions)[..., silent] == 50).all()
    assert not np.array_equal(held.decode(codes), model.decode(codes.numpy()))
    assert torch.equal(held.blind.held, held.edit.held)
    assert not np.array_equal(held.plan(start, goal), actions)
    assert np.array_equal(model.with_units({}).plan(start, goal), actions)
    for values, cause in [({1536: 0}, "0 to 1535"), ({3: -1}, "from 0 up"), ([3], "mapping")]:
        with pytest.raises(InputError, match=cause):
            model.with_units(values)
    with pytest.raises(InputError, match="a model step takes 5, and 7"):
        model.imagine(start, actions[:7])


def test_without_an_analysis_there_is_no_decoder(smoke_run):
    with pytest.raises(InputError, match="`swm-ray analyse RUN` trains one"):
        swm_ray.load(smoke_run).decode(torch.zeros(1, 4, 1536))


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--only", "probe"], "Did you mean 'probes'"),
        (["--only", ","], "--only is empty"),
        (["analysis.task=3"], "Did you mean 'analysis.tasks'"),
        (["sae.top_k=3"], "was fixed when the run was trained"),
        (["decoder.image_size=40"], "multiple of 16"),
        (["analysis.interventions.units=[1536]"], "0 to 1535"),
        (["analysis.ssim.lpips_weights=none.pth"], "none.pth does not exist"),
        (["analysis.shifts.looks.dim={light: 9}"], "looks.dim: light.brightness"),
        (["analysis.shifts.looks.same={light: 1}"], "leaves the frames as they are"),
        ([f"analysis.ssim.lpips_weights={__file__}"], "does not hold VGG-16"),
        (["--data", "."], "not trained on an imported data set"),
        (["--baseline", "nowhere"], "is not a run"),
    ],
)
def test_bad_input_is_refused_before_any_work(cli, smoke_run, words, cause):
    ending = cli("analyse", smoke_run, *words)
    assert (ending.status, cause in ending.err) == (2, True), ending.err
    assert not (smoke_run / "analyses").exists()


def test_a_baseline_must_be_the_dense_twin(cli, run, dense, tmp_path):
    assert "is no dense run" in cli("analyse", run, "--baseline", run).err
    assert "is dense itself" in cli("analyse", dense, "--baseline", dense).err
    other = shutil.copytree(dense, tmp_path / "other")
    text = (other / "config.yaml").read_text()
    (other / "config.yaml").write_text(text.replace("holdout: 0.25", "holdout: 0.5"))
    assert "has data.holdout=0.5, and the run 0.25" in cli("analyse", run, "--baseline", other).err
    (other / "config.yaml").write_text(text.replace("depth: 1", "depth: 3"))
    ending = cli("analyse", run, "--baseline", other, "--dry-run")
    assert (ending.status, "also differs by dynamics.depth=3" in ending.err) == (0, True)


def test_a_damaged_decoder_stops_no_plan(run, tmp_path):
    copy = shutil.copytree(run, tmp_path / "copy")
    (copy / "weights/decoder/tensors.safetensors").write_bytes(b"cut")
    assert swm_ray.load(copy).plan(*np.zeros((2, 64, 64, 3), np.uint8)).shape == (25, 2)


def test_a_sweep_can_rank_by_an_analysis_that_its_trials_end_with(cli, dense, tmp_path):
    spec = (
        "settings: {{analysis.after_training: probes}}\nmetric: probes/{}/sparse/value\nmode: max"
    )
    for label, status in (("goal", 0), ("gaol", 2)):
        (tmp_path / "spec.yaml").write_text(spec.format(label))
        assert (
            cli("tune", tmp_path / "spec.yaml", "--preset", "smoke", "--dry-run").status == status
        )
    expected = read_analysis(dense)["probes"]["goal"]["dense"]["value"]
    assert RunFolder(dense).score("probes/goal/dense/value") == expected
