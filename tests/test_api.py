import gc
import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from manual import blocks
from toy_envs import Slider
from toy_goals import own_judge, sampled_task

import swm_ray
from swm_ray.config.resolve import resolve
from swm_ray.evaluation.reaching import play_task
from swm_ray.evaluation.tasks import Attempt
from swm_ray.seeds import derive_seed
from swm_ray.swm.dynamics.objective import DynamicsObjective, StoredWindows
from swm_ray.swm.dynamics.vit import DynamicsSizes, VitDynamics
from swm_ray.swm.jobs.backbone import convert_backbone
from swm_ray.swm.model import WorldModel
from swm_ray.swm.sae import SparseAutoencoder
from swm_ray.swm.weights import StoredBackbone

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


def plans(model, env):
    """Yield after each plan of an episode has been carried out."""
    policy, attempt = model.policy(), Attempt(env, own_judge(env), task := sampled_task(env))
    policy.reset(task.goal.observation)
    for steps in policy.schedule:
        for _ in range(steps):
            attempt.step(policy.act(attempt.now.observation), policy.looks)
        yield


@pytest.mark.parametrize("history", [1, 2])
def test_planning_uses_the_history_of_training(smoke_run, history):
    run, lengths = swm_ray.load(smoke_run), []
    config = run.dynamics.config.model_copy(update={"history": history})
    dynamics = VitDynamics(config, run.dynamics.sizes)
    dynamics.token_ops = lambda frames: lengths.append(frames) or 0
    model = WorldModel(run.backbone, run.sae, dynamics, run.planner, run.device, run.route)
    list(plans(model, swm_ray.make_env("wall")))
    # Two plans of two iterations. Only the first plan starts with nothing seen before.
    assert lengths == [1, *[history] * 4] * 2 + [history] * 10


def test_a_history_without_its_actions_is_refused(smoke_run):
    frame = np.zeros((224, 224, 3), np.uint8)
    with pytest.raises(swm_ray.InputError, match="history: needs pairs"):
        swm_ray.load(smoke_run).plan(frame, frame, history=[frame])


def test_twenty_replans_end_and_keep_memory_flat(smoke_run):
    planner = {"max_replans": 20, "mpc": {"inner": "gd", "execute": 1}, "gd": {"steps": 1}}
    model, env = swm_ray.load(smoke_run, planner=planner), swm_ray.make_env("wall")
    alive = []
    for _ in plans(model, env):
        alive.append(sum(type(thing) is torch.Tensor for thing in gc.get_objects()))
    assert len(alive) == 20
    assert max(alive[10:]) <= max(alive[:10])


def test_an_episode_stops_at_its_first_success_and_actions_keep_lopsided_bounds(smoke_run):
    trained = swm_ray.load(smoke_run, planner={"max_replans": 50, "mpc": {"execute": 1}})
    config = trained.dynamics.config.model_copy(update={"frameskip": 2})
    dynamics, env = VitDynamics(config, DynamicsSizes(4, 1536, 128, 1, 1)), Slider(tolerance=0.15)
    dynamics.action_bounds.copy_(torch.tensor([[-0.02], [0.1]]))
    dynamics.action_scale.set(torch.tensor([0.04]), torch.tensor([0.03]))
    candidates = []
    dynamics.action_embedder.register_forward_pre_hook(
        lambda _, given: candidates.append(given[0].flatten())
    )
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
    convert_backbone(config.backbone, tmp_path / "backbone", "")
    backbone = StoredBackbone(tmp_path / "backbone", config.backbone).load()
    sae = SparseAutoencoder(384, 1536, 128)
    dynamics = VitDynamics(config.dynamics, DynamicsSizes(backbone.patches, 1536, 128, 2, 2))
    assert dynamics.transformer.position.shape == (3, 196, 148)
    blocks = [(b.heads, b.mlp[1].out_features, b.dropout) for b in dynamics.transformer.blocks]
    assert blocks == [(16, 2048, 0.1)] * 6

    with torch.no_grad():
        codes = sae.encode(backbone(torch.from_numpy(frames[[0, 1, 2, 0]])))
    window = StoredWindows(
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


def test_a_rollout_is_batched_differentiable_and_what_imagine_gives(smoke_run, frames):
    model, actions = swm_ray.load(smoke_run), torch.linspace(-1, 1, 90).view(3, 15, 2)
    history = [(frames[1], np.ones((5, 2)))]
    future = model.rollout(model.latent(frames[0], history=history), actions.requires_grad_())
    assert future.shape == (3, 3, 4, 1536)
    for one, taken in zip(future, actions.detach(), strict=True):
        plain = model.imagine(frames[0], taken, history=history)
        torch.testing.assert_close(one, plain, atol=1e-3, rtol=1e-3)
    future[1, 1].sum().backward()
    assert (actions.grad != 0).all(dim=2).tolist() == [
        [False] * 15,
        [True] * 10 + [False] * 5,
        [False] * 15,
    ]
    with pytest.raises(swm_ray.InputError, match="steps a multiple of"):
        model.rollout(model.latent(frames[0]), torch.zeros(1, 7, 2))
    for wrong in (frames[0], model.latent(frames[0])[None]):
        with pytest.raises(swm_ray.InputError, match=r"needs one tensor \[4, 1536\]"):
            model.rollout(wrong, actions)


def test_the_public_policy_repeats_an_evaluated_episode(smoke_run):
    model, env = swm_ray.load(smoke_run), swm_ray.make_env("wall")
    _, evaluated = play_task(model, env, own_judge(env), task := sampled_task(env), film=False)
    (policy := model.policy()).reset(task.goal.observation, derive_seed(task.seed, "planner"))
    observation, _ = env.reset(options={"state": task.start.state})
    for _ in range(50):
        observation, *_, info = env.step(policy.act(observation))
    assert info["state"].tolist() == evaluated.now.state.tolist() != task.start.state.tolist()


def test_a_run_with_only_its_sae_encodes(cli, smoke_run, frames, tmp_path):
    cache = f"runtime.cache={smoke_run.parent / 'swm_cache'}"
    cli("train", "--preset", "smoke", "--out", tmp_path / "run", cache, "--until", "sae")
    early, whole = swm_ray.load(tmp_path / "run"), swm_ray.load(smoke_run)
    assert torch.equal(early.encode(frames).to_dense(), whole.encode(frames).to_dense())
    with pytest.raises(swm_ray.InputError, match="no dynamics yet"):
        early.plan(frames[0], frames[1])


def test_the_manuals_examples_run(smoke_run):
    planning, _, searching = blocks("api.md", "python")
    exec((planning + searching).replace('"runs/wall"', repr(str(smoke_run))), names := {})
    assert names["actions"].grad.any()
    assert len(names["policy"].plans) == 2


def test_an_attempt_spends_its_budget_and_no_more(smoke_run):
    planner, env = {"mpc": {"execute": 1, "on_time": True}}, swm_ray.make_env("wall")
    model = swm_ray.load(smoke_run, planner=planner, eval={"budget": 17})
    outcome, attempt = play_task(model, env, own_judge(env), sampled_task(env), film=True)
    assert len(attempt.frames) == 1 + 17
    assert [replan.model_steps // 32 for replan in outcome.replans] == [4, 3, 2, 1]
    assert outcome.endings["random"].plans == 4
