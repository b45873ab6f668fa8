import shutil

import pytest
from toy_runs import make_run, make_sweep, make_table

from swm_ray import InputError
from swm_ray.compare.curves import Curves, profiles
from swm_ray.compare.output.rules import ranking_rule
from swm_ray.compare.ranking import CompareOptions, compare
from swm_ray.storage.sweep_folder import SweepFolder, TrialRecord


def compared(*paths, **options):
    return compare(paths, CompareOptions(**options))


def means(comparison):
    return {one.name: one.estimates["mean"].value for one in comparison.standings}


def warned(comparison, start):
    return " ".join(warning for warning in comparison.warnings if warning.startswith(start))


def table(tmp_path, **methods):
    rows = [
        (method, task, seed, score)
        for method, tasks in methods.items()
        for task, scores in tasks.items()
        for seed, score in enumerate(scores)
    ]
    return make_table(tmp_path / "scores.csv", rows)


def test_a_sweeps_mode_decides_the_ranks_the_pairs_and_the_profile(tmp_path):
    make_sweep(tmp_path, "sae.top_k", {32: [4, 6], 64: [1, 5]}, metric="plan/distance", mode="min")
    comparison = compared(tmp_path)
    assert list(means(comparison).items()) == [("sae.top_k=64", 3), ("sae.top_k=32", 5)]
    assert comparison.pairs[0].probability.value == 0.75
    band = profiles(comparison, comparison.standings)["sae.top_k=64"]
    assert dict(zip(band.x, band.y, strict=True))[4].value == 0.5
    assert (band.y[0].value, band.y[-1].value) == (0, 1)
    assert compared(tmp_path, mode="max").standings[0].name == "sae.top_k=32"


def test_equal_aggregates_share_a_rank_and_another_aggregate_may_rank(tmp_path):
    path = table(tmp_path, a={"t": [0, 0, 0, 1.2]}, b={"t": [0.1, 0.2, 0.6]}, c={"t": [0.2] * 2})
    assert [one.rank for one in compared(path).standings] == [1, 1, 3]
    assert list(means(compared(path, rank_by="iqm"))) == ["b", "c", "a"]
    assert list(means(compared(path, rank_by="optimality_gap"))) == ["b", "a", "c"]


def test_a_method_gains_nothing_by_lacking_a_hard_task(tmp_path):
    path = table(tmp_path, whole={"easy": [0.9], "hard": [0.1]}, part={"Easy": [0.8]})
    shared, own = compared(path), compared(path, all_tasks=True)
    assert means(shared) == {"whole": 0.9, "part": 0.8}
    assert "'part' lacks hard. Aggregates cover the 1 task of 2" in warned(shared, "Missing tasks")
    assert "'whole', 'part'" in warned(shared, "Only one seed")
    assert means(own) == {"whole": 0.5, "part": 0.8}
    assert [(one.name, one.rank) for one in own.standings] == [("whole", 1), ("part", None)]


def test_intervals_are_described_only_if_a_method_has_several_seeds(tmp_path):
    assert "bootstrap" not in ranking_rule(compared(table(tmp_path, a={"x": [1]}, b={"x": [2]})))
    assert "bootstrap" in ranking_rule(compared(table(tmp_path, a={"x": [1, 3]}, b={"x": [2]})))


def test_methods_with_no_task_in_common_are_not_ranked(tmp_path):
    comparison = compared(table(tmp_path, a={"x": [1, 2]}, b={"y": [300, 400]}))
    assert [one.rank for one in comparison.standings] == [None, None]
    assert not comparison.pairs
    assert "y are over 10 times those on x" in warned(comparison, "Mixed scales")


def test_atari_returns_are_normalised_once_whatever_their_source(tmp_path):
    # On Boxing, random play scores 0.1 and the human 12.1.
    metrics = {"eval/return_mean": 6.1, "eval/human_normalised": 0.5, "eval/episodes": 10}
    run = make_run(tmp_path / "run", 6.1, "atari/boxing", metrics=metrics)
    path = table(tmp_path, dreamer={"BoxingNoFrameskip-v4": [24.1]})
    expected = {"dreamer": 2, "dreamer (runs)": 0.5}
    assert means(compared(run, path)) == expected
    assert means(compared(run, path, metric="eval/human_normalised")) == expected
    assert means(compared(run, path, raw=True)) == {"dreamer": 24.1, "dreamer (runs)": 6.1}
    assert means(compared(run, metric="eval/episodes", mode="max")) == {"dreamer": 10}

    published = compared(run, published=True)
    assert published.published[0].values == pytest.approx({"mean": 77.9 / 12, "median": 77.9 / 12})
    assert "100,000 agent steps" in warned(published, "Mixed protocols")
    with pytest.raises(InputError, match=r"--published: .* atari/boxing"):
        compared(run, published=True, raw=True)


def test_doubtful_scales_are_warned_of(tmp_path):
    comparison = compared(table(tmp_path, a={"Alien": [0.4], "wall": [1]}, b={"Alien": [900]}))
    assert "of 'a' are far below" in warned(comparison, "The Atari scores")
    assert "but not wall" in warned(
        compared(tmp_path / "scores.csv", all_tasks=True), "Mixed scales"
    )


def test_loose_runs_are_named_by_their_settings_and_not_by_their_cards(tmp_path):
    for env in ("catch", "atari/pong"):
        for name, settings in (("on", {"runtime.workers": len(env)}), ("off", {"atc.shift": 0})):
            make_run(tmp_path / env / name, 1, env, len(name), settings)
    comparison = compared(tmp_path)
    tasks = {one.name: sorted(one.entries) for one in comparison.standings}
    assert tasks == dict.fromkeys(["atc.shift=0", "atc.shift=default"], sorted(comparison.tasks))
    assert not warned(comparison, "Mixed protocols")


def test_a_setting_names_a_run_even_if_each_task_has_one_value_of_it(tmp_path):
    make_run(tmp_path / "a", 1, "atari/pong", settings={"atc.offset": 8})
    make_run(tmp_path / "b", 1, "atari/boxing")
    assert set(means(compared(tmp_path))) == {"atc.offset=8", "atc.offset=4"}


@pytest.mark.parametrize(
    ("env", "settings", "facts", "warning"),
    [
        ("wall", {"data.collector": "uniform"}, {}, "data on wall: data.collector is uniform or"),
        ("wall", {"data.episodes": 100}, {}, "data on wall: data.episodes is 100 or 1600"),
        ("wall", {"sae.top_k": 8}, {"dataset": {"hash": "f"}}, "dataset.hash is f or 01600"),
        ("wall", {"planner.max_replans": 9}, {}, "planner.max_replans is 5 or 9"),
        ("wall", {"eval.episodes": 5}, {}, "protocols on wall: eval.episodes is 5 or 50"),
        ("wall", {"preset": "smoke"}, {}, "preset is cpu or smoke"),
        ("catch", {"train.steps": 900}, {}, "train.steps is 900 or 16000"),
        ("catch", {"env.kwargs.grid": 4}, {}, "env.kwargs.grid is 4 or unset"),
        ("catch", {"env.backgrounds": "/clips"}, {}, "env.backgrounds is null or /clips"),
        ("catch", {"atc.offset": 2}, {"protocol": {"clips": ["b"]}}, 'clips is ["a"] or ["b"]'),
    ],
)
def test_mixed_data_and_protocols_are_warned_of(tmp_path, env, settings, facts, warning):
    make_run(tmp_path / "a", 0.5, env, protocol={"clips": ["a"]})
    make_run(tmp_path / "b", 0.6, env, settings=settings, **facts)
    assert warning in warned(compared(tmp_path), "Mixed")


def test_the_swept_key_and_each_seeds_own_data_are_no_cause_for_warning(tmp_path):
    make_sweep(tmp_path, "data.episodes", {100: [0.1, 0.2], 200: [0.3, 0.4]})
    assert compared(tmp_path).warnings == []


def test_a_run_counts_once_however_often_it_is_named_or_copied(tmp_path):
    sweep = make_sweep(tmp_path / "sweep", "sae.top_k", {32: [0.2, 0.4]})
    copy = shutil.copytree(sweep / "trial-0", tmp_path / "copy")
    shutil.copytree(sweep / "trial-1", tmp_path / "mlflow_artifacts" / "artifacts")
    for paths in ([sweep, sweep], [sweep / "trial-0", sweep], [copy, sweep], [tmp_path]):
        comparison = compared(*paths)
        assert [entry.score for entry in comparison.entries] == [0.2, 0.4]
        assert warned(comparison, "Duplicate")
        assert "artifacts" not in warned(comparison, "Duplicate")


def test_two_scores_for_one_seed_of_a_table_are_refused(tmp_path):
    twice = make_table(tmp_path / "a.csv", [("PPO", "Pong", 0, 1), ("ppo", "atari/pong", 0.0, 2)])
    with pytest.raises(InputError, match="lines 2 and 3 both give seed 0"):
        compared(twice)
    paths = [make_table(tmp_path / f"{n}.csv", [("a", "t", 0, n)]) for n in (1, 2)]
    with pytest.raises(InputError, match=r"1\.csv:2 and .*2\.csv:2 give seed 0"):
        compared(*paths)


def test_sweeps_pool_new_seeds_and_keep_repeated_ones_apart(tmp_path):
    first = make_sweep(tmp_path / "first", "sae.top_k", {32: [0.2]})
    other = {"planner.name": "gd"}
    more = make_sweep(tmp_path / "more", "sae.top_k", {32: [0.4]}, first_seed=1, settings=other)
    again = make_sweep(tmp_path / "again", "sae.top_k", {32: [0.8]})
    pooled = compared(first, more)
    assert means(pooled) == {"sae.top_k=32": 0.3}
    assert "planner.name is gd or mpc" in warned(pooled, "Mixed settings")
    assert means(compared(first, again)) == {"again: sae.top_k=32": 0.8, "first: sae.top_k=32": 0.2}


def test_sampled_values_are_rounded_in_names_unless_that_would_join_them(tmp_path):
    apart = make_sweep(tmp_path / "a", "sae.aux_weight", {0.123456: [1], 0.2: [0]})
    close = make_sweep(tmp_path / "b", "sae.aux_weight", {0.123456: [1], 0.123457: [0]})
    assert list(means(compared(apart))) == ["sae.aux_weight=0.1235", "sae.aux_weight=0.2"]
    assert list(means(compared(close))) == ["sae.aux_weight=0.123456", "sae.aux_weight=0.123457"]


def test_unfinished_runs_and_damaged_trials_are_listed(tmp_path):
    sweep = make_sweep(tmp_path / "sweep", "sae.top_k", {32: [0.2, 0.4]})
    (sweep / "trial-1" / "results.json").write_text('{"format": 1}')
    make_run(tmp_path / "started", None)
    assert [entry.status for entry in compared(tmp_path).unscored] == ["unreadable", "unfinished"]
    with pytest.raises(InputError, match=r"results\.json: is damaged"):
        compared(sweep / "trial-1")


def test_a_run_without_the_usual_score_is_refused_with_the_metrics_that_it_has(tmp_path):
    make_run(tmp_path, 0, metrics={"dynamics/rollout_error": 3, "sae/dead_fraction": 0})
    with pytest.raises(InputError, match=r"no success rate.*--metric: dynamics/roll.*, sae"):
        compared(tmp_path)
    with pytest.raises(InputError, match="Did you mean 'sae/dead_fraction'"):
        compared(tmp_path, metric="dead_fraction")


@pytest.mark.parametrize("name", ["plan/final_distance", "plan/action_error"])
def test_runs_without_a_success_rate_rank_as_their_sweep_would(tmp_path, name):
    paths = [
        make_run(tmp_path / str(top_k), 0, metrics={name: score}, settings={"sae.top_k": top_k})
        for top_k, score in ((32, 3), (64, 1))
    ]
    assert list(means(compared(*paths)).values()) == [1, 3]
    assert list(means(compared(*paths, metric=name)).values()) == [1, 3]
    assert list(means(compared(*paths, mode="max")).values()) == [3, 1]


def test_success_rates_and_returns_are_not_ranked_together(tmp_path):
    paths = make_run(tmp_path / "a", 1), make_run(tmp_path / "b", 1, "catch")
    with pytest.raises(InputError, match="eval/return_mean and plan/success_rate"):
        compared(*paths)


def test_learning_curves_meet_on_the_steps_that_all_seeds_reached(tmp_path):
    for seed, points in enumerate([[(0, 0.1), (20, 24.1)], [(10, 0.1), (20, 12.1), (30, 99)]]):
        curves = {"train": {"held_out/return": points}}
        make_run(tmp_path / str(seed), 1, "atari/boxing", seed, curves=curves)
    comparison = compared(tmp_path)
    curves = Curves(comparison, comparison.standings)
    assert curves.learning("held_out/return") == {"dreamer": ([10, 20], [(0.5, 0, 1), (1.5, 1, 2)])}
    assert curves.learning("held_out/return", "atari/boxing")["dreamer"].y[0].value == 6.1

    shutil.rmtree(tmp_path / "1" / "weights")
    curves = Curves(comparison, comparison.standings)
    assert not curves.learning("held_out/return")
    assert str(tmp_path / "1") in curves.warnings[0]


def test_a_seed_that_solved_everything_early_keeps_its_success_and_its_cost(tmp_path):
    for seed, (solved, seconds) in enumerate([([1], [2]), ([0, 0.5], [4, 8])]):
        named = {"replan/success_rate": solved, "replan/seconds": seconds}
        curves = {name: list(enumerate(values, 1)) for name, values in named.items()}
        make_run(tmp_path / str(seed), solved[-1], seed=seed, curves={"plan": curves})
    comparison = compared(tmp_path)
    band = Curves(comparison, comparison.standings).success("seconds")["swm"]
    assert (band.x, [point.value for point in band.y]) == ([3, 5], [0.5, 0.75])


def test_a_setting_gains_nothing_by_the_pruning_of_its_worse_seed(tmp_path):
    make_sweep(tmp_path, "sae.top_k", {32: [0.9, "pruned"], 64: [0.8, 0.6]})
    ranks = [(one.name, one.rank) for one in compared(tmp_path).standings]
    assert ranks == [("sae.top_k=64", 1), ("sae.top_k=32", None)]
    make_run(tmp_path / "trial-1", 0.7, seed=1, settings={"sae.top_k": 32})
    assert (first := compared(tmp_path).standings[0]).name == "sae.top_k=32"
    assert first.rank == 1


def crossed(path, cells):
    """A sweep with one seed of each environment, group of settings and score."""
    trials = []
    for env, settings, score in cells:
        trials.append(TrialRecord(f"trial-{len(trials)}", env, 0, settings, "finished"))
        make_run(path / trials[-1].name, score, env, 0, settings)
    SweepFolder(path, "id", "sweep", "plan/success_rate", "max", {}, trials).save()
    return compared(path)


def test_a_sweep_keeps_a_task_that_one_poor_setting_lacks(tmp_path):
    scores = {("wall", 8): 0.9, ("maze", 8): 0.9, ("wall", 9): 1, ("maze", 9): 0, ("wall", 7): 0}
    cells = [(env, {"sae.top_k": k}, score) for (env, k), score in scores.items()]
    ranks = [(one.name[-1], one.rank) for one in crossed(tmp_path, cells).standings]
    assert ranks == [("8", 1), ("9", 2), ("7", None)]


def test_methods_are_paired_under_the_same_swept_conditions(tmp_path):
    grid = [(light, top_k) for light in (1, 2, 3) for top_k in (8, 9)]
    cells = [("wall", {"env.kwargs.light": a, "sae.top_k": k}, k / (10 * a)) for a, k in grid]
    pairs, leaders_alone = crossed(tmp_path, cells).shown_pairs
    assert not leaders_alone
    assert [pair.second.conditions["env.kwargs.light"] for pair in pairs] == ["1", "2", "3"]
