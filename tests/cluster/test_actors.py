import os
import time
from types import SimpleNamespace

import pytest

from swm_ray import InputError
from swm_ray.cluster.pool import ActorPool
from swm_ray.cluster.resources import Node, Resources, WorkerSpec
from swm_ray.cluster.session import Session
from swm_ray.config.common import RuntimeConfig
from swm_ray.config.resolve import resolve
from swm_ray.data.episodes import EpisodeStore
from swm_ray.data.shards import cut
from swm_ray.engine.collect import Collect
from swm_ray.errors import RunError
from swm_ray.progress import Progress


def collected(root, *settings):
    config = resolve(settings=[("preset", "smoke"), *settings])
    store = EpisodeStore(root, cut(6, 2))
    with Session(config.runtime, []) as session:
        session.work("collect", Collect(config, store), store.missing(), 3)
    return store


def test_the_data_depends_neither_on_the_worker_count_nor_on_a_lost_worker(
    cluster, tmp_path, capsys
):
    one = collected(tmp_path / "one", ("runtime.workers", 1))
    (flag := tmp_path / "flag").touch()
    faulty = {"entry_point": "toy_envs:Faulty", "name": "wall", "kwargs": {"flag": str(flag)}}
    two = collected(tmp_path / "two", ("runtime.workers", 2), ("env", faulty))
    assert capsys.readouterr().err.count("A worker was lost") == 1
    assert one.content_hash() == two.content_hash()
    assert len({digest for shard in range(3) for digest in one.facts(shard)["digests"]}) == 6


def test_an_environment_that_raises_fails_the_stage_with_its_message(cluster, tmp_path):
    with pytest.raises(RunError, match="ZeroDivisionError: the simulator broke"):
        collected(tmp_path, ("env", {"entry_point": "toy_envs:Faulty", "name": "wall"}))


def test_a_prepared_job_runs_on_any_number_of_its_actors_without_starting_again(cluster, tmp_path):
    def job(name):
        def note(event):
            with (tmp_path / f"{name}-{os.getpid()}").open("a") as file:
                file.write(event)

        return SimpleNamespace(prepare=lambda shape: note("p") or (lambda item: note("i")))

    def events(name):
        return sorted(path.read_text() for path in tmp_path.glob(f"{name}-*"))

    pool, first, one, two = ActorPool(0), job("a"), WorkerSpec(1, 1, False), WorkerSpec(2, 1, False)
    try:
        pool.prepare(first, two)
        assert list(pool.run(first, range(3), one)) == [0, 1, 2]
        assert sorted(pool.run(first, range(2), two)) == [0, 1]
        assert events("a") == ["pi", "piiii"]
        for following in (job("b"), first):
            list(pool.run(following, [0], one))
        assert (events("a"), events("b")) == (["pi", "piiiipi"], ["pi"])
    finally:
        pool.release()


@pytest.mark.parametrize("private", [True, False])
def test_actors_lend_their_cpus_to_training_on_a_private_ray_alone(
    cluster, tmp_path, monkeypatch, private
):
    monkeypatch.setattr("swm_ray.cluster.session.is_private", lambda: private)
    monkeypatch.setattr("swm_ray.cluster.train.train", lambda *given: given[2]())

    def meet(item):
        """Ends once every item has an actor, each of which leaves its process's number."""
        (tmp_path / str(os.getpid())).touch()
        while len(list(tmp_path.iterdir())) < cpus:
            time.sleep(0.02)

    job = SimpleNamespace(prepare=lambda shape: meet)
    with Session(RuntimeConfig(device="cpu"), []) as session:
        cpus = session.resources().trainers().cpus
        session.work("before", job, range(cpus), cpus)
        resources = session.train(None, None, None)
        session.work("after", job, range(cpus), cpus)
    assert (resources.loan is not None) == private
    assert (len(list(tmp_path.iterdir())) == cpus) == private


def test_shapes_follow_the_nodes():
    nodes = [Node(cpus=0, gpus=0), Node(cpus=16, gpus=4), Node(cpus=6, gpus=0)]
    automatic = Resources(nodes, RuntimeConfig())
    assert automatic.actors(runs_model=False) == WorkerSpec(22, 1, gpu=False)
    assert automatic.actors(runs_model=True) == WorkerSpec(4, 1, gpu=True)
    assert automatic.trainers() == WorkerSpec(1, 8, gpu=True)
    assert Resources(nodes, RuntimeConfig(train_workers=4)).trainers() == WorkerSpec(4, 4, gpu=True)
    on_cpus = Resources(nodes, RuntimeConfig(device="cpu", train_workers=5))
    assert on_cpus.trainers() == WorkerSpec(5, 4, gpu=False)


@pytest.mark.parametrize("asked", [{"device": "cuda"}, {"workers": 5}, {"train_workers": 5}])
def test_a_request_that_can_never_be_met_is_refused(asked):
    with pytest.raises(InputError, match=f"runtime.{next(iter(asked))} is"):
        Resources([Node(2, 0), Node(2, 0)], RuntimeConfig(**asked))


def test_progress_lines_give_the_time_left_without_the_start_up(monkeypatch, capsys):
    now = [0]
    monkeypatch.setattr("swm_ray.progress.monotonic", lambda: now[0])
    with Progress("encode", 10, "shards") as progress:
        for now[0], done in ((100, 1), (101, 2), (120, 3), (200, 10)):
            progress.update(done)
    assert capsys.readouterr().err.split(os.linesep) == [
        "encode    0/10 shards",
        "encode    1/10 shards",
        "encode    3/10 shards  1:10 left",
        "encode    10/10 shards  in 3:20",
        "",
    ]
