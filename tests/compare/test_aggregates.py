from functools import partial

import numpy as np
import pytest

from swm_ray.compare import aggregates
from swm_ray.compare.bootstrap import Sample, bootstrap
from swm_ray.compare.games import game_of
from swm_ray.compare.published import published_rows
from swm_ray.envs.atari100k import GAMES

STATISTICS = [
    aggregates.mean,
    aggregates.median,
    aggregates.interquartile_mean,
    aggregates.optimality_gap,
]


def values(*tasks):
    sample = Sample(tasks)
    return [statistic(sample, sample.weights[None])[0] for statistic in STATISTICS]


def test_the_aggregates_match_a_worked_example():
    # Task means are 0.2, 0.6 and 4. Of nine runs two go at each end, which leaves 0.4 to 1.
    expected = [1.6, 0.6, (0.4 + 0.5 + 0.6 + 0.7 + 1) / 5, (2.4 + 1.2) / 9]
    assert values([0.4, 0, 0.2], [0.5, 0.6, 0.7], [9, 1, 2]) == pytest.approx(expected)


def test_a_task_weighs_the_same_however_many_seeds_it_has():
    # The lone 0 holds half the weight. Between the quartiles lie 1/4 of 0, 1/6 of 1 and 1/12 of 2.
    assert values([0], [1, 2, 6]) == pytest.approx([1.5, 1.5, (1 / 6 + 2 / 12) / 0.5, 0.5])


def test_no_trace_of_an_outlier_reaches_the_interquartile_mean():
    assert values([1, 2, 3, 4, 5, 6, 1e30])[2] == pytest.approx(4)


def test_improvement_counts_ties_as_half_and_never_crosses_tasks():
    first, second = Sample([[1, 3], [10]]), Sample([[1, 2, 2], [20, 5]])
    chance = aggregates.Improvement(first, second)(first.weights[None], second.weights[None])
    assert chance[0, 0] == pytest.approx((3.5 / 6 + 1 / 2) / 2)


def test_a_profile_counts_runs_strictly_above_each_threshold():
    sample = Sample([[0, 1], [2]])
    shares = aggregates.profile(sample, sample.weights[None], np.array([-1, 0, 1, 2]))
    assert shares[0].tolist() == [1, 0.75, 0.5, 0]


def test_weights_give_what_the_drawn_runs_themselves_would():
    sample = Sample(np.random.default_rng(0).normal(size=(5, 4)))
    for weights in sample.resample(np.random.default_rng(1), 20):
        drawn = np.repeat(sample.scores, np.rint(weights * 20).astype(int)).reshape(5, 4)
        assert all(set(row) <= set(task) for row, task in zip(drawn, sample.tasks, strict=True))
        plain = [
            drawn.mean(),
            np.median(drawn.mean(axis=1)),
            np.sort(drawn, axis=None)[5:15].mean(),
            1 - np.minimum(drawn, 1).mean(),
        ]
        assert [f(sample, weights[None])[0] for f in STATISTICS] == pytest.approx(plain)


def interval(tasks, seed=0):
    sample = Sample([np.array(task)[:, None] for task in tasks])
    return bootstrap(partial(aggregates.mean, sample), sample, seed=seed)[0]


def test_an_interval_reflects_seeds_and_not_the_spread_between_tasks():
    assert interval([[0, 0, 0], [100, 100]]) == (50, 50, 50)
    # The mean of 100 fair coins has a standard error of 0.05.
    assert interval([[0, 1] * 50]) == pytest.approx((0.5, 0.402, 0.598), abs=0.012)


def test_intervals_repeat_under_one_seed():
    tasks = np.random.default_rng(0).normal(size=(3, 5))
    assert interval(tasks) == interval(tasks) != interval(tasks, seed=1)


@pytest.mark.parametrize(
    ("task", "game"),
    [
        ("Ms. Pac-Man", "ms_pacman"),
        ("ALE/Alien-v5", "alien"),
        ("Alien", "alien"),
        ("BankHeistNoFrameskip-v4", "bank_heist"),
        ("atari100k_james_bond", "jamesbond"),
        ("atari/up_n_down", "up_n_down"),
        ("Q*bert", "qbert"),
        ("ping_pong", None),
        ("minatar/breakout", None),
    ],
)
def test_games_are_known_by_their_usual_spellings(task, game):
    assert game_of(task) == game


def test_the_published_returns_give_the_printed_aggregates_but_for_the_papers_own():
    own, *baselines = published_rows([f"atari/{game}" for game in GAMES])
    assert (round(own.values["mean"], 2), round(own.values["median"], 2)) == (1.17, 0.65)
    assert (own.printed["mean"], own.printed["median"]) == (1.21, 0.63)
    for row in baselines:
        assert row.values == pytest.approx(row.printed, abs=0.006)
