import gc
import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from toy_envs import Slider
from toy_goals import own_judge, sampled_task

import swm_ray
from swm_ray.analysis.planning import play_task
from swm_ray.config.resolve import resolve
from swm_ray.envs.tasks import Attempt
from swm_ray.runtime.backbone_source import find_weights
from swm_ray.runtime.stages.backbone import convert_backbone
from swm_ray.sparse.backbone import Backbone
from swm_ray.sparse.dynamics import Dynamics, Sizes
from swm_ray.sparse.dynamics_losses import DynamicsObjective, Windows
from swm_ray.sparse.mpc import control
from swm_ray.sparse.sae import SparseAutoencoder
from swm_ray.sparse.world_model import WorldModel
from swm_ray.weights import load_model, save_model

FRESH_PROCESS = """
import json, sys
import swm_ray
env = swm_ray.make_env("wall")
goal = env.reset(options={"state": [50, 20]})[0]["image"]
obs, info = env.reset(seed=0, options={"state": [12, 40]})
actions = swm_ray.load(sys.argv[1], planner={"name": "cem"}).plan(obs["image"], goal)
legal = all(map(env.action_space.contains, actions))
print(json.dumps([actions.shape, legal, [m for m in ("ray", "mlflow") if m in sys.modules]]))
"""


@pytest.fixture
def frames():
    env = swm_ray.make_env("wall")
    return np.stack([env.reset(seed=seed)[0]["image"] for seed in range(3)])


def test_a_moved_run_plans_in_a_fresh_process_without_ray(smoke_run, tmp_path):
    moved = shutil.copytree(smoke_run, tmp_path / "moved")
    printed = subprocess.check_output([sys.executable, "-c", FRESH_PROCESS, moved], cwd=tmp_path)
    assert json.loads(printed) == [[25, 2], True, []]


def test_features_and_codes_equal_what_training_saw(smoke_run):
    model, env = swm_ray.load(smoke_run), swm_ray.make_env("wall")
    cache = smoke_run.parent / "swm_cache"
    state = np.load(next(cache.glob("episodes/*/00000000-*/states.npy")))[0]
    frame = env.reset(options={"state": state})[0]["image"][None]
    stored = np.load(next(cache.glob("features/*/00000000-*/tokens.npy")))[:1]
    np.testing.assert_allclose(model.features(frame), stored, atol=0.02)
    dense = model.encode(frame).to_dense()
    assert dense.shape == (1, 4, 1536)
    assert ((dense > 0).sum(dim=-1) == 128).all()


@pytest.mark.parametrize("name", ["cem", "gd", "mppi", "mpc"])
def test_a_plan_covers_the_horizon_and_keeps_no_state(smoke_run, frames, name):
    model = swm_ray.load(smoke_run, planner={"name": name, "mpc": {"execute": 1}})
    first = model.plan(frames[0], frames[1])
    assert (first.shape, first.dtype) == ((25, 2), np.float32)
    assert not np.array_equal(model.plan(frames[0], frames[1], seed=1), first)
    assert np.array_equal(model.plan(frames[0], frames[1]), first)


def test_a_loaded_run_plans_by_its_route_through_training_frames(smoke_run, frames):
    model, plain = swm_ray.load(smoke_run), swm_ray.load(smoke_run, planner={"cost": "terminal"})
    plans = [np.stack([m.plan(*frames[:2], seed=n) for n in range(3)]) for m in (model, plain)]
    assert not np.array_equal(*plans)
    passed = np.concatenate([model.waypoints(frames[0], goal) for goal in frames[1:]])
    assert (passed.shape[1:], passed.dtype) == ((64, 64, 3), np.uint8)
    assert len(passed)


def test_a_search_starts_from_its_warm_start(smoke_run, frames):
    model = swm_ray.load(smoke_run, planner={"cem": {"samples": 1, "elites": 1}})
    start = np.full((20, 2), 0.7)
    np.testing.assert_allclose(model.plan(*frames[:2], warm_start=start)[:20], start, atol=1e-5)


@pytest.mark.parametrize("history", [1, 2])
def test_planning_uses_the_history_of_training(smoke_run, tmp_path, history):
    trained = swm_ray.load(smoke_run).dynamics
    config = trained.config.model_copy(update={"history": history})
    run = shutil.copytree(smoke_run, tmp_path / "run")
    shutil.rmtree(run / "weights/dynamics")
    save_model(run / "weights/dynamics", Dynamics(config, trained.sizes))
    model, env, lengths = swm_ray.load(run), swm_ray.make_env("wall"), []
    model.dynamics.token_ops = lambda frames: lengths.append(frames) or 0
    attempt = Attempt(env, task := sampled_task(env))
    list(control(model, task.start.observation, task.goal.observation, attempt.act, 0))
    # Two plans of two iterations. Only the first plan starts with nothing seen before.
    assert lengths == [1, *[history] * 4] * 2 + [history] * 10


def test_a_history_without_its_actions_is_refused(smoke_run):
    frame = np.zeros((224, 224, 3), np.uint8)
    with pytest.raises(swm_ray.InputError, match="history: needs pairs"):
        swm_ray.load(smoke_run).plan(frame, frame, history=[frame])


def test_twenty_replans_end_and_keep_memory_flat(smoke_run):
    planner = {"max_replans": 20, "mpc": {"inner": "gd", "execute": 1}, "gd": {"steps": 1}}
    model, env = swm_ray.load(smoke_run, planner=planner), swm_ray.make_env("wall")
    attempt, alive = Attempt(env, task := sampled_task(env)), []
    for _ in control(model, task.start.observation, task.goal.observation, attempt.act, 0):
        alive.append(sum(type(thing) is torch.Tensor for thing in gc.get_objects()))
    assert len(alive) == 20
    assert max(alive[10:]) <= max(alive[:10])


def test_an_episode_stops_at_its_first_success_and_actions_keep_lopsided_bounds(smoke_run):
    trained = swm_ray.load(smoke_run, planner={"max_replans": 50, "mpc": {"execute": 1}})
    config = trained.dynamics.config.model_copy(update={"frameskip": 2})
    dynamics, env = Dynamics(config, Sizes(4, 1536, 128, 1, 1)), Slider(tolerance=0.15)
    dynamics.action_bounds.copy_(torch.tensor([[-0.02], [0.1]]))
    dynamics.action_scale.set(torch.tensor([0.04]), torch.tensor([0.03]))
    candidates, embed = [], dynamics.embed_actions
    dynamics.embed_actions = lambda actions: candidates.append(actions.flatten()) or embed(actions)
    model = WorldModel(
        trained.backbone, trained.sae, dynamics, trained.planner, trained.device, trained.route
    )
    outcome, _ = play_task(model, env, own_judge(env), sampled_task(env), film=False)
    assert [replan.solved for replan in outcome.replans[::-1]].index(True) == 0
    assert sum(replan.solved for replan in outcome.replans) == 1
    seen = dynamics.action_scale.restore(torch.cat(candidates))
    assert [seen.min(), seen.max()] == pytest.approx([-0.02, 0.1], abs=1e-6)


def test_bad_arguments_are_refused(smoke_run, frames, tmp_path):
    model = swm_ray.load(smoke_run)
    for call, cause in (
        (lambda: model.features(frames / 255), "float64"),
        (lambda: model.plan(frames[0].transpose(2, 0, 1), frames[1]), "height, width, 3"),
        (lambda: model.plan(*frames[:2], warm_start=np.zeros((26, 2))), "warm_start needs"),
        (lambda: swm_ray.load(smoke_run, planer={"name": "gd"}), "Did you mean 'planner.name'"),
        (lambda: swm_ray.load(tmp_path), "not a run"),
        (lambda: swm_ray.make_env("wal"), "Did you mean 'wall'"),
    ):
        with pytest.raises(swm_ray.InputError, match=cause):
            call()


def test_damaged_weights_are_refused(smoke_run, tmp_path):
    run = shutil.copytree(smoke_run, tmp_path / "run")
    with (run / "weights/sae/tensors.safetensors").open("r+b") as file:
        file.seek(5000)
        file.write(b"flipped!")
    with pytest.raises(
        swm_ray.InputError, match=r"sae/tensors\.safetensors: is missing or damaged"
    ):
        swm_ray.load(run)


def test_the_paper_preset_has_the_published_sizes_and_trains_and_plans(tmp_path, frames):
    config = resolve(settings=[("preset", "paper")])
    cem = config.planner.cem
    assert (config.sae.latents, config.sae.top_k, config.dynamics.batch) == (1536, 128, 32)
    assert (cem.samples, cem.elites, cem.iterations, config.planner.horizon) == (300, 30, 30, 5)
    convert_backbone(config.backbone, find_weights(config.backbone), tmp_path / "backbone", "")
    backbone, sae = load_model(tmp_path / "backbone", Backbone), SparseAutoencoder(384, 1536, 128)
    dynamics = Dynamics(config.dynamics, Sizes(backbone.patches, 1536, 128, 2, 2))
    assert dynamics.transformer.position.shape == (3, 196, 148)
    blocks = [(b.heads, b.mlp[1].out_features, b.dropout) for b in dynamics.transformer.blocks]
    assert blocks == [(16, 2048, 0.1)] * 6

    with torch.no_grad():
        codes = sae.encode(backbone(torch.from_numpy(frames[[0, 1, 2, 0]])))
    window = Windows(
        codes.values[None], codes.indices[None], torch.rand(1, 4, 2), torch.rand(1, 15, 2)
    )
    DynamicsObjective(dynamics)(window).value.backward()
    before = [weight.detach().clone() for weight in dynamics.parameters()]
    torch.optim.AdamW(dynamics.parameters(), config.dynamics.learning_rate, weight_decay=0).step()
    assert not any(map(torch.equal, before, dynamics.parameters()))

    few = cem.model_copy(update={"samples": 2, "elites": 1, "iterations": 1})
    planner = config.planner.model_copy(update={"name": "cem", "cem": few})
    model = WorldModel(backbone, sae, dynamics, planner, torch.device("cpu"))
    with pytest.raises(swm_ray.InputError, match="trained with proprioception"):
        model.plan(frames[0], frames[1])
    plan = model.plan(*({"image": frame, "proprio": [10, 10]} for frame in frames[:2]))
    assert plan.shape == (25, 2)
    assert np.isfinite(plan).all()
