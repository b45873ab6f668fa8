"""Other people's learning curves beside ours."""

import pytest
from toy_runs import make_run

from swm_ray.compare.curves import table_bands
from swm_ray.compare.ranking import CompareOptions, compare

SPANS = "task,env_steps,mean,low,high\nBoxing,800,3.5,2,5\nBoxing,400,1,0,2\nPong,400,9,9,9\n"
SEEDS = "game;seed;agent_steps;score\n" + "".join(
    f"ALE/Boxing-v5;{seed};{step};{score}\r\n"
    for seed, step, score in [(0, 100, "0,0"), (1, 100, 2), (0, 200, 5), (1, 200, "2,0")]
)


@pytest.fixture
def run(tmp_path):
    curves = {"train": {"held_out/return": [(0, 0), (300, 6)]}}
    return make_run(tmp_path / "run", 1, "atari/boxing", curves=curves)


def bands(run, text, task="atari/boxing"):
    (table := run.parent / "theirs.csv").write_text(text)
    return table_bands(compare([run], CompareOptions(curves=[str(table)])), task)


@pytest.mark.parametrize("text", [SPANS, SEEDS], ids=["spans", "seeds"])
def test_a_band_spans_the_seeds_at_our_agent_steps(run, text):
    assert bands(run, text) == {"theirs (table)": ([100, 200], [(1, 0, 2), (3.5, 2, 5)])}


def test_a_further_column_tells_curves_apart(tmp_path):
    run = make_run(tmp_path / "run", 1, task := "dmc/ball_in_cup_catch")
    text = "suite,task,env_steps,mean,model\nvision,cup_catch,10,1,S\nstate,cup_catch,10,2,S\n"
    found = bands(run, text + "vision,catch,10,3,S\n", task)
    assert found == {
        "S, vision (table)": ([5], [(1, 1, 1)]),
        "S, state (table)": ([5], [(2, 2, 2)]),
    }


def test_curves_whose_steps_interleave_stay_apart_and_remarks_part_none(run):
    rows = (f"{'ab'[n % 2]},boxing,{n},{n},bin {n}\n" for n in range(4))
    found = bands(run, "suite,task,agent_steps,mean,remark\n" + "".join(rows))
    assert {name: band.x for name, band in found.items()} == {
        "theirs, a (table)": [0, 2],
        "theirs, b (table)": [1, 3],
    }


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (SPANS.replace("env_steps", "step"), "`env_steps` (with the action repeat)"),
        (SPANS.replace("800", "400"), "line 3: repeats a step"),
        (SPANS.replace("3.5", ""), "line 2: lacks its step or its return"),
        (SPANS.replace("Boxing", "Krull"), "has no curve of atari/boxing"),
    ],
    ids=range(4),
)
def test_a_table_that_leaves_doubt_is_refused(cli, run, tmp_path, text, cause):
    (table := tmp_path / "theirs.csv").write_text(text)
    ending = cli("compare", run, "--curves", table, "--out", tmp_path / "out")
    assert (ending.status, cause in ending.err) == (2, True), ending.err


def test_the_figure_shows_both(cli, run, tmp_path):
    (table := tmp_path / "theirs.csv").write_text(SPANS)
    assert cli("compare", run, "--curves", table, "--out", tmp_path / "out").status == 0
    drawn = (tmp_path / "out/learning_by_task.svg").read_text()
    assert ("theirs (table)" in drawn, "dreamer" in drawn) == (True, True)
