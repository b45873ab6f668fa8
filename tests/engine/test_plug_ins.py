"""Each kind of component, from a file in a folder outside the checkout."""

import json
import shutil
import sys
from contextlib import chdir
from pathlib import Path

import pytest
import torch
from clusters import nodes

import swm_ray
from swm_ray.cli.main import main
from swm_ray.config.resolve import revise
from swm_ray.storage.run_folder import RunFolder

TESTS = Path(__file__).parents[1]
FILES = {
    "planner.py": TESTS.parent / "examples/planner.py",
    "dynamics.py": TESTS.parent / "examples/dynamics.py",
    "dreamer_loss.py": TESTS.parent / "examples/dreamer_loss.py",
    "others.py": TESTS / "toy_plug_ins.py",
}
SMALL = (
    "--preset",
    "smoke",
    "eval.episodes=2",
    "eval.animations=0",
    "sae.latents=48",
    "sae.top_k=6",
)
CNN = ("backbone.name=others:small_cnn", "backbone.options.width=10")
ALL = (
    *SMALL,
    *CNN,
    *("data.collector=others:circles", "data.collector_options.turn=0.2"),
    *("sae.losses.size.name=others:code_size", "sae.losses.size.weight=0.01"),
    *("dynamics.model=dynamics:FrameMlp", "dynamics.options.hidden=8"),
    "dynamics.losses.offset.name=others:Offset",
    *("planner.name=planner:shoot", "planner.options.samples=7"),
    *("planner.cost=planner:final_l1", "planner.proposal=planner:best_constant"),
    "planner.proposal_options.samples=3",
)


@pytest.fixture(scope="module")
def lab(cluster, tmp_path_factory):
    folder = tmp_path_factory.mktemp("lab")
    for name, source in FILES.items():
        shutil.copy(source, folder / name)
    with chdir(folder), pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        yield folder
    for name in FILES:
        sys.modules.pop(name.removesuffix(".py"), None)


@pytest.fixture(scope="module")
def run(lab):
    assert main(["train", *ALL, "--out", "runs/all"]) == 0
    return RunFolder.open(lab / "runs/all")


@pytest.fixture
def edit(lab):
    def append(name):
        (lab / name).write_text(FILES[name].read_text() + "EDITED = True\n")

    yield append
    for name, source in FILES.items():
        shutil.copy(source, lab / name)


def test_one_run_uses_every_kind_with_its_options(run):
    model, curves = swm_ray.load(run.path), run.curves()
    assert (model.backbone.width, model.dynamics.read.out_features) == (10, 8)
    assert run.metrics()["plan/model_steps"] == (7 + 3) * 5
    assert curves["sae/train_size_loss"][-1][1] > 0
    assert curves["dynamics/train_offset_value"][-1][1] < 0.99
    assert json.loads(run.results_path.read_text())["dataset"]["collector"] == "others:circles"


def test_a_loaded_run_acts_with_them(run):
    policy, env = swm_ray.load(run.path).policy(options={"samples": 2}), swm_ray.make_env("wall")
    policy.reset(env.reset(seed=1)[0])
    assert env.action_space.contains(policy.act(env.reset(seed=0)[0]))
    assert policy.plans[0].model_steps == (2 + 3) * 5


def test_a_jobs_run_finds_them_in_the_current_folder(run, lab, tmp_path):
    copy = shutil.copytree(run.path, tmp_path / "run")
    text = (copy / "config.yaml").read_text()
    (copy / "config.yaml").write_text(text.replace(f"path: {lab}", "path: /gone/working_dir_files"))
    assert revise(RunFolder(copy).config(), ("nothing", [])).env.path == str(lab)


@pytest.mark.slow
def test_it_resumes_with_the_weights_of_a_loss(cli, run):
    copy = shutil.copytree(run.path, run.path.with_name("longer"))
    ending = cli("train", *ALL, "--out", copy, "dynamics.steps=24", "--until", "dynamics")
    assert "dynamics: resuming from update 20" in ending.err
    values = dict(RunFolder.open(copy).curves()["dynamics/train_offset_value"])
    assert values[24] < values[22] < values[20]


def test_an_edit_misses_the_cache_of_the_stages_that_run_it(cli, run, edit):
    assert "are taken from" in cli("evaluate", run.path).err
    edit("planner.py")
    again = cli("evaluate", run.path)
    assert (again.status, "are taken from" in again.err) == (0, False), again.err
    edit("dynamics.py")
    assert "dynamics.py has changed" in cli("train", *ALL, "--out", run.path).err
    assert cli("train", *ALL, "--out", "runs/edited", "--until", "dynamics").status == 0
    now = RunFolder.open("runs/edited").finished
    assert [stage for stage in now if now[stage].key != run.finished[stage].key] == ["dynamics"]


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("planner.options.sample=3", "Did you mean 'samples'"),
        ("planner.options.samples=many", "planner.options.samples"),
        ("planner.name=planner:shot", "Did you mean 'shoot'"),
        ("planner.cost=missing:cost", "cannot load 'missing:cost'"),
        ("planner.cost=others:too_short", "must take 2 arguments"),
        ("dynamics.options.hidden=0.5", "dynamics.options.hidden"),
        ("sae.losses.size.options.powr=2", "Did you mean 'power'"),
        ("planner.name=planner.py:shoot", "without .py"),
        ("planner.name=others:Bare", "Name a function"),
        ("planner.cost=others:Bare", "built as Bare(model)"),
        ("model.losses.mine.name=others:Offset", "It is for `train dreamer`"),
        ("backbone.name=others:code_size", "backbone."),
    ],
)
def test_a_mistake_is_refused_before_any_work(cli, lab, setting, message):
    others = [word for word in ALL if word.partition("=")[0] != setting.partition("=")[0]]
    ending = cli("train", *others, setting, "--out", "runs/refused")
    assert (ending.status, message in ending.err) == (2, True), ending.err
    assert not (lab / "runs/refused").exists()


@pytest.mark.parametrize(
    ("planner", "message"),
    [
        ({"name": "others:too_short"}, r"must return actions \[25, 2\], not \[24, 2\]"),
        ({"cost": "others:unreduced"}, "one number for each candidate"),
    ],
)
def test_a_wrong_shape_is_named(run, planner, message):
    frame = swm_ray.make_env("wall").reset(seed=0)[0]
    with pytest.raises(swm_ray.InputError, match=message):
        swm_ray.load(run.path, planner=planner).plan(frame, frame)


@pytest.mark.slow
def test_a_model_with_a_latent_of_its_own(cli, lab):
    words = ("train", *SMALL, *CNN, "dynamics.model=others:Pooled", "--out", "runs/pooled")
    assert "or set planner.cost=terminal" in cli(*words).err
    ending = cli(*words, "planner.cost=terminal", "planner.name=gd", "runtime.train_workers=2")
    assert ending.status == 0, ending.err
    model = swm_ray.load("runs/pooled")
    latent = model.latent(swm_ray.make_env("wall").reset(seed=0)[0])
    assert model.rollout(latent, torch.zeros(3, 10, 2)).shape == (3, 2, 48)


@pytest.mark.slow
def test_dreamers_loss_trains_and_resumes(cli, lab, edit):
    loss = ("model.losses.inverse.name=dreamer_loss:InverseDynamics", "eval.episodes=1")
    words = ("train", "dreamer", "--preset", "smoke", *loss, "--out", "runs/dreamer")
    ending = cli(*words, "--json")
    assert ending.status == 0, ending.err
    metrics = json.loads(ending.out)["metrics"]
    assert metrics["held_out/inverse_loss"] > 0 < metrics["held_out/inverse_largest_error"]
    assert "from agent step 300" in cli(*words, "train.steps=320", "--until", "train").err
    agent, env = swm_ray.load("runs/dreamer"), swm_ray.make_env("runs/dreamer")
    agent.reset()
    assert env.action_space.contains(agent.act(env.reset(seed=0)[0]))
    edit("dreamer_loss.py")
    assert "dreamer_loss.py has changed" in cli(*words, "train.steps=340").err


@pytest.mark.slow
def test_an_option_is_swept(cli, run, lab):
    spec = {"env": "wall", "grid": {"planner.options.samples": [2, 5]}}
    (lab / "spec.yaml").write_text(json.dumps(spec))
    fixed = [word for word in ALL if not word.startswith("planner.options")]
    ending = cli("tune", "spec.yaml", *fixed, "--out", "runs/sweep", "--json")
    assert ending.status == 0, ending.err
    trials = (lab / "runs/sweep" / one["name"] for one in json.loads(ending.out)["trials"])
    assert [RunFolder.open(one).metrics()["plan/model_steps"] for one in trials] == [25, 40]


@pytest.mark.slow
def test_a_job_takes_them_from_its_working_directory(tmp_path):
    (sent := tmp_path / "sent").mkdir()
    for name, source in FILES.items():
        shutil.copy(source, sent / name)
    with nodes({"num_cpus": 2}) as cluster:
        command = ("python", "-m", "swm_ray.train", *ALL, "--out", tmp_path / "run")
        status, log = cluster.submit("--working-dir", sent, "--", *command)
    assert status == 0, log
    assert RunFolder.open(tmp_path / "run").metrics()["plan/model_steps"] == (7 + 3) * 5
