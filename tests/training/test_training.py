from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.testing import assert_close
from toy_tasks import DiesOnce, Diverges, Warns

from swm_ray.cluster.resources import WorkerSpec
from swm_ray.cluster.session import Session
from swm_ray.config.common import RuntimeConfig
from swm_ray.data.episodes import EpisodeStore
from swm_ray.data.shards import Store, cut
from swm_ray.engine.collect import held_out
from swm_ray.envs.wall import advance
from swm_ray.errors import RunError
from swm_ray.planning.settings import RouteConfig
from swm_ray.storage.checkpoints import CheckpointDir
from swm_ray.storage.run_folder import RunFolder
from swm_ray.swm.jobs.compress import CompressTask
from swm_ray.swm.jobs.dynamics import DynamicsTask
from swm_ray.swm.jobs.proposal import ProposalTask
from swm_ray.swm.jobs.recorded import Recorded
from swm_ray.swm.jobs.route import FitRoute
from swm_ray.swm.jobs.sae import SaeTask
from swm_ray.training.learner import Learner
from swm_ray.training.objective import Workers
from swm_ray.training.tensors import load_tensors

TASKS = ["sae", "compress", "proposal", "dynamics"]
CPU = torch.device("cpu")
HELD_OUT = [3, 7, 11]  # a quarter of the smoke preset's twelve episodes, of six frames each


@pytest.fixture
def tasks(smoke_run, tmp_path):
    config = RunFolder(smoke_run).config()

    def store(name, kind=Store, spans=None):
        (root,) = (smoke_run.parent / "swm_cache" / name).iterdir()
        return kind(root, spans or cut(12, 4))

    episodes = store("episodes", EpisodeStore)
    held = held_out(RunFolder(smoke_run), config)
    views = store("views", spans=[range(16)])
    recorded, latents = Recorded(episodes, held, 5), Store(tmp_path / "latents", cut(12, 4))
    for shard in range(3):
        with latents.write(shard) as writer:
            writer.append("latents", episodes.array(shard, "proprio"))
    sae = smoke_run / "weights/sae"
    return {
        "compress": CompressTask(config.compress, 0, recorded, store("codes"), sae, (2, 2)),
        "proposal": ProposalTask(config.proposal, 0, recorded, latents, history=2),
        "sae": SaeTask.of(config, episodes, held, store("features"), lambda frames: views),
        "dynamics": DynamicsTask(config.dynamics, 0, episodes, store("codes"), config.sae, held),
    }


def with_settings(task, **settings):
    return replace(task, config=task.config.model_copy(update=settings))


def train(task, folder, **runtime):
    with Session(RuntimeConfig(**runtime), []) as session:
        return session.train(task, CheckpointDir(folder), lambda step, point: None)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("sae", {"batch": 63, "view_batch": 15, "dead_after": 1}),
        pytest.param(
            "dynamics",
            {"batch": 7, "dropout": 0.0, "rollout_steps": 2, "proprio": True},
            marks=pytest.mark.slow,
        ),
    ],
)
def test_two_workers_make_the_first_update_of_one(tasks, tmp_path, name, settings):
    """The batches are odd, so the workers' shares are unequal."""
    task = with_settings(tasks[name], steps=1, warmup=0, optimiser="adamw", **settings)
    train(task, tmp_path, train_workers=2)
    two, facts = load_tensors(CheckpointDir(tmp_path).checkpoint(1))
    learner = Learner(task, Workers(), CPU)
    metrics = learner.update(task.batch(0, Workers()))

    for metric, value in metrics.items():
        assert facts["curves"][f"train_{metric}"] == [[1, pytest.approx(value.item(), rel=1e-4)]]
    assert metrics.get("aux_k", 1) > 0
    for index, (key, weight) in enumerate(learner.model.named_parameters()):
        # Adam's first step is the gradient's sign, so its moment shows the gradient itself.
        moment = learner.optimisers[0].state[weight]["exp_avg"]
        largest = moment.abs().max().item()
        assert_close(two[f"optimiser/{index}/exp_avg"], moment, atol=1e-4 * largest, rtol=0)
        clear = moment.abs() > 1e-3 * largest
        # Rounding decides the unclear signs, and they reach the SAE's other weights through the
        # decoder's unit norm. A wrong or missing step would be a whole learning rate off.
        near = task.config.learning_rate / 10
        assert_close(two[f"objective/model.{key}"][clear], weight[clear], atol=near, rtol=0)


@pytest.mark.slow
def test_a_killed_worker_resumes_to_the_same_weights(tasks, smoke_run, tmp_path, capsys):
    task = DiesOnce(**vars(tasks["dynamics"]))
    task.flag = tmp_path / "flag"
    task.flag.touch()
    export = train(task, tmp_path, checkpoint_seconds=1e-6)
    assert "resuming from update 12" in capsys.readouterr().err
    ours, theirs = load_tensors(export), load_tensors(smoke_run / "weights/dynamics")
    assert_close(ours[0], theirs[0], atol=0, rtol=0)
    assert ours[1]["curves"] == theirs[1]["curves"]


def test_a_workers_warning_reaches_the_user(tasks, tmp_path, capsys):
    train(with_settings(Warns(**vars(tasks["dynamics"])), steps=2), tmp_path)
    assert "warning: from the worker" in capsys.readouterr().err


@pytest.mark.slow
def test_a_diverged_loss_is_named_and_the_last_good_checkpoint_stays(tasks, tmp_path):
    with pytest.raises(RunError, match="dynamics loss was no longer finite by update 6"):
        train(Diverges(**vars(tasks["dynamics"])), tmp_path, checkpoint_seconds=1e-6, retries=0)
    assert CheckpointDir(tmp_path).checkpoint_steps() == [4, 5]


@pytest.mark.parametrize("name", TASKS)
def test_a_restored_learner_goes_on_exactly(tasks, tmp_path, name):
    task = tasks[name]
    first, second = (Learner(task, Workers(), CPU) for _ in range(2))
    for step in range(2):
        first.update(task.batch(step, Workers()))
    first.save(tmp_path / "checkpoint")
    second.restore(tmp_path / "checkpoint")
    for learner in (first, second):
        learner.update(task.batch(2, Workers()))
    assert_close(first.objective.state_dict(), second.objective.state_dict(), atol=0, rtol=0)
    assert_close(first.average.state_dict(), second.average.state_dict(), atol=0, rtol=0)


@pytest.mark.parametrize("name", TASKS)
def test_training_and_normalisers_read_no_held_out_episode(tasks, monkeypatch, name):
    task, read, gather = tasks[name], set(), Store.gather

    def spy(store, array, rows, columns=None):
        if array != "lengths" and store is not getattr(task, "views", None):
            read.update(rows.ravel() // (25 if array == "actions" else 6))
        return gather(store, array, rows, columns)

    monkeypatch.setattr(Store, "gather", spy)
    model = task.build()
    for step in range(20):
        task.batch(step, Workers())
    assert read == set(range(12)) - set(HELD_OUT)
    read.clear()
    with torch.no_grad():
        task.validate(model.eval(), CPU)
    assert read == set(HELD_OUT)


def test_the_route_reads_codes_and_frames_of_training_episodes_alone(
    tasks, smoke_run, tmp_path, monkeypatch
):
    task, read, gather = tasks["dynamics"], {}, Store.gather

    def spy(store, array, rows, columns=None):
        read.setdefault(array, set()).update(rows.ravel() // 6)
        return gather(store, array, rows, columns)

    monkeypatch.setattr(Store, "gather", spy)
    routes = Store(tmp_path, [range(1)])
    job = FitRoute(RunFolder(smoke_run).config(), task.episodes, task.held, task.inputs, routes)
    job.prepare(shape := WorkerSpec(1, torch.get_num_threads(), gpu=False))(0)
    assert read.keys() - {"lengths"} == {"indices", "values"}
    assert read["values"] == set(range(12)) - set(HELD_OUT)

    read.clear()
    few = job.config.model_copy(update={"route": RouteConfig(transitions=2)})
    replace(job, config=few, routes=Store(tmp_path / "few", [range(1)])).prepare(shape)(0)
    assert len(read["values"]) <= 2


@pytest.mark.parametrize("name", TASKS)
def test_batches_that_are_read_ahead_equal_those_read_alone(tasks, name):
    task, second = with_settings(tasks[name], batch=7), Workers()
    second.rank, second.count = 1, 2
    asked = [(step, second) for step in (*range(20), 19, 3, 4)] + [(5, Workers()), (6, Workers())]
    for step, workers in asked:
        assert_close(
            task.batch(step, workers), task.read(range(step, step + 1), workers), atol=0, rtol=0
        )


def test_a_windows_actions_lead_from_each_frame_to_the_next(tasks):
    windows = with_settings(tasks["dynamics"], frameskip=10, batch=32).batch(0, Workers())
    for positions, actions in zip(windows.proprio.numpy(), windows.actions.numpy(), strict=True):
        path = [positions[0].astype(float)]
        for action in actions:
            path.append(advance(path[-1], action))
        np.testing.assert_allclose(path[::10], positions, atol=1e-3)


def test_a_hindsight_goal_is_a_later_frame_of_the_same_episode(tasks):
    task = with_settings(tasks["proposal"], batch=64)  # its latents are the true positions
    batch, positions = task.batch(0, Workers()), task.latents.gather("latents", np.arange(72))
    now, goals = (
        np.abs(one.numpy()[:, None] - positions).sum(axis=2).argmin(axis=1)
        for one in (batch.latents[:, -2], batch.goals)
    )
    assert (goals - now).tolist() == batch.left.tolist()
    assert (goals // 6 == now // 6).all()
    assert set(batch.left.tolist()) == {1, 2, 3, 4}


@pytest.mark.slow
def test_two_workers_compress_as_one_does(tasks, tmp_path):
    """Each one's negatives come from the whole batch."""
    task = with_settings(tasks["compress"], steps=2, batch=27, log_every=1)
    one, two = (train(task, tmp_path / str(n), train_workers=n) for n in (1, 2))
    ours, theirs = (load_tensors(export)[1]["curves"] for export in (one, two))
    for name in ("loss", "neighbour", "forward", "inverse", "drawing"):
        np.testing.assert_allclose(ours[f"train_{name}"], theirs[f"train_{name}"], rtol=2e-3)
