"""What a sweep decides between trials: their size, their order, and which to cut short."""

from concurrent.futures import ThreadPoolExecutor
from statistics import median
from threading import Barrier
from types import SimpleNamespace

import numpy as np
import pytest
from toy_runs import start

from swm_ray import InputError
from swm_ray.cluster.resources import Loan, Node, Resources
from swm_ray.config.resolve import resolve
from swm_ray.data.shards import Store, cut
from swm_ray.dreamer.workers import dreamer_workers
from swm_ray.engine.inputs import run_keys, stage_sources
from swm_ray.engine.keys import own_settings, stages_of
from swm_ray.engine.resume import claim
from swm_ray.engine.sharing import Shared
from swm_ray.envs.sources import find_sources
from swm_ray.storage.run_folder import StageRecord
from swm_ray.storage.sweep_folder import TrialRecord
from swm_ray.sweep.driver import open_queue
from swm_ray.sweep.scheduler import GroupedAsha
from swm_ray.sweep.sizes import trial_size
from swm_ray.sweep.specs import AshaSpec, TrialResources, read_spec
from swm_ray.sweep.trials import Design


@pytest.mark.parametrize(
    ("asked", "nodes", "trials", "expected"),
    [
        ({}, [(2, 0)], 12, (1, 0, 2)),
        ({}, [(2, 0)], 1, (2, 0, 1)),
        ({}, [(100, 0)] * 2, 12, (8, 0, 24)),
        ({}, [(100, 0)] * 2, 156, (1, 0, 200)),
        ({}, [(4, 0), (16, 4)], 12, (4, 1, 4)),
        ({"gpus": 0.3}, [(16, 2)], 12, (2, 0.3, 6)),
        ({"gpus": 0, "cpus": 3}, [(4, 0), (16, 4)], 12, (3, 0, 6)),
        ({"memory_gb": 10}, [(16, 0, 35)], 12, (5, 0, 3)),
    ],
)
def test_trials_share_the_nodes(asked, nodes, trials, expected):
    size = trial_size(TrialResources(**asked), [resolve()], [Node(*n) for n in nodes], trials)
    assert (size.cpus, size.gpus, size.places) == expected


def test_a_trial_that_fits_the_sum_of_the_nodes_but_none_of_them_is_refused():
    with pytest.raises(InputError, match="no node has that"):
        trial_size(TrialResources(cpus=3), [resolve()], [Node(2, 0)] * 4, 1)


def test_a_trials_workers_ask_ray_for_nothing():
    def lent(*settings):
        return Resources([Node(4, 1)], resolve(settings=settings).runtime, Loan("n", "3"))

    dreamer = dreamer_workers(lent(("method", "dreamer"), ("runtime.env_runners", 2)))
    for shape in (lent().actors(runs_model=True), lent().trainers(), dreamer.own):
        assert shape.gpu
        assert shape.actor_options() == {"num_cpus": 0, "label_selector": {"ray.io/node-id": "n"}}
    assert dreamer.runner_cpus == 0


def test_two_runs_that_want_one_store_make_each_shard_once(tmp_path):
    store, made, both_busy = Store(tmp_path, cut(6, 1)), [], Barrier(2, timeout=30)

    def fill(name):
        def work(shard):
            if name not in dict(made):
                both_busy.wait()
            made.append((name, shard))
            with store.write(shard) as writer:
                writer.append("rows", np.zeros(1))

        make = Shared(SimpleNamespace(prepare=lambda shape: work), store).prepare(None)
        waiting = list(range(6))
        while waiting := [shard for shard in waiting if not make(shard)]:
            pass

    with ThreadPoolExecutor(2) as threads:
        list(threads.map(fill, "ab"))
    assert sorted(shard for _, shard in made) == list(range(6))
    assert dict(made).keys() == {"a", "b"}


def test_asha_ranks_within_a_task_and_seed_and_remembers_across_commands():
    spec, records = AshaSpec(metric="held_out/return", mode="max"), {}

    def report(scheduler, name, env, seed, score):
        records[name] = TrialRecord(name, env, seed, {})
        result = {"progress": 0.3, "score": score}
        scheduler.on_trial_result(None, SimpleNamespace(trial_id=name), result)
        return records[name].status

    first = GroupedAsha(spec, [], records.__getitem__)
    assert report(first, "a", "krull", 0, 5000) == "pending"
    assert report(first, "b", "pong", 0, -20) == report(first, "c", "krull", 1, 10) == "pending"
    assert report(first, "d", "krull", 0, 4000) == "pruned"
    resumed = GroupedAsha(spec, list(records.values()), records.__getitem__)
    assert report(resumed, "e", "krull", 0, 4400) == "pruned"
    assert report(resumed, "f", "krull", 0, 4600) == "pending"


def play(tmp_path, text, score, limit=10**6):
    """Runs a sweep's queue, with each trial's training replaced by its score."""
    (path := tmp_path / "spec.yaml").write_text(text)
    design = Design(path, read_spec(path, {}), None, [])
    queue = open_queue(design, design.trials(), ("eval/return_mean", "max"), tmp_path / "sweep")
    ran = []
    while len(ran) < limit and (trial := queue.next()):
        run, config = queue.run(trial.name), trial.config
        sources = find_sources(config)
        with claim(run, config):
            for stage in stages_of(config):
                start(
                    run,
                    stage,
                    run_keys(run, config, sources),
                    stage_sources(config, stage, sources),
                )
                metrics = {"eval/return_mean": score(config)}
                run.finish(stage, StageRecord("", own_settings(config, stage), 0, metrics))
        run.report_path.touch()
        run.results_path.touch()
        queue.record(trial.name).status = "finished"
        ran.append(trial)
    queue.folder.save()
    return ran


def test_optuna_follows_the_mean_over_seeds_and_resumes_its_search(tmp_path):
    text = """
method: dreamer
seeds: [0, 1]
search: {algorithm: optuna, samples: 24, space: {atc.weight: {low: 0, high: 10}}}
"""

    def score(config):
        """The mean peaks at 2. The best single run is at 10, with seed 0."""
        luck = (1 if config.seed == 0 else -1) * 20 * config.atc.weight
        return luck - (config.atc.weight - 2) ** 2

    ran = play(tmp_path, text, score, limit=15) + play(tmp_path, text, score)
    assert len({trial.name for trial in ran}) == len(ran) == 48
    assert median(abs(trial.config.atc.weight - 2) for trial in ran[24:]) < 1
    assert play(tmp_path, text, score) == []


def test_a_sweep_grows_by_values_seeds_and_budget_and_refuses_other_changes(tmp_path):
    def ran(text):
        return [t.name for t in play(tmp_path, f"method: dreamer\n{text}", lambda config: 0.0)]

    assert len(ran("grid: {atc.offset: [1, 2]}")) == 2
    assert ran("grid: {atc.offset: [2, 3]}") == ["catch-atc.offset=3-seed=0"]
    assert ran("seeds: [0, 1]\ngrid: {atc.offset: [1]}") == ["catch-atc.offset=1-seed=1"]
    assert len(ran("settings: {eval.episodes: 999}\ngrid: {atc.offset: [1, 2]}")) == 2
    with pytest.raises(InputError, match=r"model\.units is 128 there, and 64 here"):
        ran("settings: {model.units: 64}\ngrid: {atc.offset: [3]}")


def test_optuna_tries_as_many_points_as_asked_among_few_choices(tmp_path):
    space = "{atc.offset: [1, 2, 3, 4], atc.weight: [1, 2, 3, 4]}"
    text = f"method: dreamer\nsearch: {{algorithm: optuna, samples: 12, seed: 1, space: {space}}}"
    assert len(play(tmp_path, text, lambda config: config.atc.offset * config.atc.weight)) == 12


def test_a_sweep_refuses_to_pool_scores_from_before_an_edit_to_the_environment(tmp_path):
    (file := tmp_path / "edited_game.py").write_text("class Game: reward = 1")
    (tmp_path / "game.yaml").write_text("env: {entry_point: 'edited_game:Game'}")
    assert len(play(tmp_path, "{method: dreamer, env: game.yaml}", lambda config: 0.0)) == 1
    file.write_text("class Game: reward = 700")
    with pytest.raises(InputError, match="has changed since this run used it"):
        play(tmp_path, "{method: dreamer, env: game.yaml, seeds: [0, 1]}", lambda config: 0.0)
