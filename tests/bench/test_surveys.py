"""The benchmarks that have no rival."""

import json

import pytest


def rows(ending):
    assert ending.status == 0, ending.err
    return json.loads(ending.out)["rows"]


@pytest.mark.slow
def test_imports_are_measured_at_two_sizes(cli):
    found = rows(cli("bench", "imports", "npz", "--episodes", 3, "--json"))
    assert found.keys() == {"npz, seconds", "npz, MB"}
    assert all(one["ratio"] == one["10 N"] / one["N"] for one in found.values())


@pytest.mark.slow
def test_random_play_stands_beside_a_runs_return(cli, cluster, tmp_path):
    assert cli("train", "dreamer", "--preset", "smoke", "--out", tmp_path / "run").status == 0
    assert len(rows(cli("bench", "random", tmp_path / "run", "--json"))) == 2


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["imports", "npy"], "Did you mean 'npz'"),
        (["growth", "--episodes", 3], "at least 10"),
        (["gpu", "--repeats", 3], "does not take --repeats"),
        (["plan", "npz"], "does not take npz"),
    ],
)
def test_bad_arguments_are_refused(cli, words, message):
    ending = cli("bench", *words)
    assert (ending.status, message in ending.err) == (2, True), ending.err
