"""Whole runs of the compact model and the learned proposal, on a real Ray."""

import json
import shutil

import numpy as np
import pytest
import torch
from PIL import Image
from torch.testing import assert_close

import swm_ray
from swm_ray.cli.main import main
from swm_ray.cluster.resources import WorkerSpec
from swm_ray.data.episodes import EpisodeStore
from swm_ray.engine.publishing import write_pages
from swm_ray.storage.analysis_record import read_analysis
from swm_ray.storage.run_folder import RunFolder
from swm_ray.swm.compact.subgoals import Subgoals
from swm_ray.swm.jobs.episodes import PlanEpisodes

COMPACT = (
    *("--preset", "smoke", "dynamics.model=compact", "planner.proposal=learned"),
    *("planner.cost=terminal", "planner.mpc.execute=1", "planner.mpc.on_time=true"),
    *("planner.subgoals=true", "robust.enabled=true"),
    *("eval.episodes=2", "eval.animations=1", "backbone.crop=[0.05,0.05,0.95,0.9]"),
)


@pytest.fixture(scope="module")
def run(cluster, tmp_path_factory):
    folder = tmp_path_factory.mktemp("compact") / "run"
    assert main(["train", *COMPACT, "--out", str(folder)]) == 0
    return folder


@pytest.fixture(scope="module")
def frames():
    env = swm_ray.make_env("wall")
    return [env.reset(seed=seed)[0]["image"] for seed in range(2)]


def test_its_stages_are_measured_and_drawn(run):
    metrics, page = RunFolder.open(run).metrics(), (run / "report.html").read_text()
    assert metrics["compress/loss"] > 0 < metrics["proposal/action_loss"]
    assert metrics["subgoals/mean_distance"] > 0 < metrics["robust/plain_loss"]
    for picture in ("True and imagined frames", "Compressor losses, held out", "Proposal loss"):
        assert f'alt="{picture}"' in page


def test_the_report_draws_the_subgoals_of_a_far_goal(run, tmp_path, monkeypatch):
    monkeypatch.setattr(Subgoals, "steps_to", lambda *given: 99)
    copy = RunFolder(shutil.copytree(run, tmp_path / "run"))
    shutil.rmtree(folder := copy.evaluation(copy.finished["plan"].facts["evaluation"]))
    shape = WorkerSpec(1, torch.get_num_threads(), gpu=False)
    PlanEpisodes(copy.path, copy.config(), folder).prepare(shape)(0)
    write_pages(copy, copy.config(), again=True)
    assert 'alt="Subgoals of task 0"' in copy.report_path.read_text()
    assert Image.open(folder / "000000/subgoals.webp").size == (4 * 132 - 4, 128)


def test_planning_reads_the_latents_that_the_dynamics_trained_on(run):
    (shard, *_) = sorted((run.parent / "swm_cache/latents").rglob("latents.npy"))
    (episodes,) = (run.parent / "swm_cache/episodes").iterdir()
    frames, model = EpisodeStore(episodes, [range(4)]).frames(range(3)), swm_ray.load(run)
    robust, model.compressor.stand_in = torch.stack([*map(model.latent, frames)]), None
    latents = torch.stack([*map(model.latent, frames)])
    assert_close(latents, torch.from_numpy(np.load(shard)[:3]), atol=2e-2, rtol=0)
    assert not torch.allclose(robust, latents, atol=2e-2)


def test_each_frame_is_encoded_in_its_own_look_and_in_several_new_ones(run):
    stores = (run.parent / "swm_cache/features").iterdir()
    firsts = {np.load(min(store.rglob("tokens.npy")))[0].tobytes() for store in stores}
    assert len(firsts) == 1 + RunFolder.open(run).config().robust.looks == 3


def test_it_rolls_out_imagines_and_holds_units(run, frames):
    model, actions = swm_ray.load(run), torch.ones(3, 10, 2, requires_grad=True)
    future = model.rollout(latent := model.latent(frames[0]), actions)
    assert future.shape == (3, 2, 24)
    assert torch.autograd.grad(future.sum(), actions)[0].abs().min() > 0

    codes = model.imagine(frames[0], np.ones((10, 2)))
    assert_close(codes, model.dynamics.codes(future[0].detach()), atol=1e-3, rtol=0)
    assert (codes > 0).sum(dim=-1).max() <= 128
    held = model.with_units({7: 9.0})
    assert (held.imagine(frames[0], np.ones((10, 2)))[..., 7] == 9).all()
    assert not torch.allclose(held.latent(frames[0]), latent)


@pytest.mark.parametrize("search", ["cem", "mppi", "gd"])
def test_every_search_starts_from_the_proposal(run, frames, search):
    def plan(**planner):
        still = {"gd": {"learning_rate": 1e-9, "noise": 0, "starts": 1}}
        still |= {name: {"spread": 1e-9} for name in ("cem", "mppi")}
        chosen = {name: still[name] for name in still.keys() & {planner["name"]}}
        return swm_ray.load(run, planner=planner | chosen).plan(*frames)

    proposed = plan(name="follow")
    np.testing.assert_allclose(plan(name=search), proposed, atol=1e-4)
    assert np.abs(plan(name=search, proposal="none") - proposed).max() > 0.01


def test_a_policy_acts_as_fresh_plans_do(run, frames):
    """It keeps the tokens of frames that it meets again."""
    model = swm_ray.load(run, planner={"mpc": {"inner": "follow"}})
    policy = model.policy()
    policy.reset(frames[1])
    first = np.array([policy.act(frames[0]) for _ in range(5)])
    second = policy.act(moved := np.roll(frames[0], 9, axis=0))
    fresh = model.search(moved, frames[1], [(frames[0], first)], None, 0, horizon=4, left=1)
    np.testing.assert_array_equal(second, fresh.actions[0])


def test_a_run_without_a_proposal_says_how_to_get_one(cli, smoke_run):
    ending = cli("evaluate", smoke_run, "planner.proposal=learned")
    assert (ending.status, "need the stage 'proposal'" in ending.err) == (2, True), ending.err


@pytest.mark.slow
def test_a_longer_compressor_retrains_what_reads_its_latents(cli, run, tmp_path):
    longer = shutil.copytree(run, run.with_name("longer"))
    ending = cli("train", *COMPACT, "compress.steps=24", "--out", longer)
    assert "compress: resuming from update 20" in ending.err
    assert cli("train", *COMPACT, "compress.steps=24", "--out", tmp_path / "new").status == 0
    before, resumed, whole = map(RunFolder.open, (run, longer, tmp_path / "new"))
    for name in ("compress", "robust", "proposal", "subgoals", "dynamics"):
        assert whole.weights_digest(name) == resumed.weights_digest(name)
        assert whole.weights_digest(name) != before.weights_digest(name)


@pytest.mark.slow
def test_it_is_analysed_and_decoded(cli, run, frames):
    copy = shutil.copytree(run, run.with_name("analysed"))
    ending = cli("analyse", copy)
    assert ending.status == 0, ending.err
    assert len(read_analysis(copy)["atlas"]["latent"]["follows"]) == 24
    model = swm_ray.load(copy)
    assert model.decode(model.imagine(frames[0], np.ones((10, 2)))).shape == (2, 32, 32, 3)


@pytest.mark.slow
def test_both_models_and_regimes_are_swept_with_discrete_actions(cli, cluster, tmp_path):
    grid = {"dynamics.model": ["vit", "compact"], "dynamics.regime": ["topk", "dense"]}
    spec = {"env": "gym:MountainCar-v0", "grid": grid}
    (tmp_path / "spec.yaml").write_text(json.dumps(spec))
    fixed = [
        word for word in COMPACT if not word.startswith(("dynamics.", "planner.sub", "robust."))
    ]
    ending = cli("tune", tmp_path / "spec.yaml", *fixed, "--out", tmp_path / "sweep", "--json")
    assert ending.status == 0, ending.err
    trials, env = json.loads(ending.out)["trials"], swm_ray.make_env("gym:MountainCar-v0")
    assert [trial["status"] for trial in trials] == ["finished"] * 4
    for trial in trials:
        policy = swm_ray.load(tmp_path / "sweep" / trial["name"]).policy()
        policy.reset(env.reset(seed=1)[0])
        assert env.action_space.contains(policy.act(env.reset(seed=0)[0]))


def test_a_given_warm_start_takes_the_proposals_place(run, frames):
    plan = swm_ray.load(run, planner={"name": "follow"}).plan(*frames, warm_start=np.ones((25, 2)))
    np.testing.assert_allclose(plan, 1, atol=1e-5)
