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


def test_seeds_meet_on_the_steps_that_all_reached(run):
    rows = "boxing,0,0,0\nboxing,0,100,10\nboxing,0,200,20\nboxing,1,50,45\nboxing,1,150,55\n"
    assert bands(run, "task,seed,agent_steps,score\n" + rows) == {
        "theirs (table)": ([50, 100, 150], [(25, 5, 45), (30, 10, 50), (35, 15, 55)])
    }


@pytest.mark.parametrize(
    "text",
    [
        SPANS.replace("Boxing,800", "ALE/Boxing-v5,800"),
        SPANS.replace("low,high", "CI low,CI high"),
        "task,env_steps,mean,std\nboxing,400,1,1\nboxing,800,3.5,1.5\n",
    ],
    ids=["spellings", "headings", "std"],
)
def test_other_words_give_the_same_band(run, text):
    assert bands(run, text) == bands(run, SPANS)


def test_a_remark_or_a_band_on_some_rows_parts_no_curve(run):
    rows = "boxing,1,1,0,2,\nboxing,2,2,,,\nboxing,3,3,3,3,by eye\nboxing,4,4,4,4,by eye\n"
    assert bands(run, "task,agent_steps,mean,low,high,note\n" + rows) == {
        "theirs (table)": ([1, 2, 3, 4], [(1, 0, 2), (2, 2, 2), (3, 3, 3), (4, 4, 4)])
    }


def test_two_tables_may_name_one_method(run, tmp_path):
    tables = [tmp_path / f"{number}.csv" for number in (1, 2)]
    for table in tables:
        table.write_text(f"method,task,agent_steps,mean\nA,boxing,0,{table.stem}\n")
    comparison = compare([run], CompareOptions(curves=list(map(str, tables))))
    assert table_bands(comparison, "atari/boxing") == {
        f"A ({table})": ([0], [3 * (int(table.stem),)]) for table in tables
    }


def test_a_task_with_training_returns_alone_shows_those(cli, run, tmp_path):
    curves = {"train": {"train/return": [(0, -21), (300, -20)]}}
    other = make_run(tmp_path / "other", 1, "atari/pong", curves=curves)
    assert cli("compare", run, other, "--out", tmp_path / "out").status == 0
    assert "atari/pong" in (tmp_path / "out/learning_by_task.svg").read_text()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (SPANS.replace("env_steps", "step"), "`env_steps` (with the action repeat)"),
        (SPANS.replace("800", "400"), "line 3: repeats a step"),
        (SPANS.replace("3.5", ""), "line 2: lacks its step or its return"),
        (SPANS.replace("Boxing", "Krull"), "has no curve of atari/boxing"),
        (SPANS.replace("Boxing,400", ",400"), "line 3: the task is empty"),
        (SPANS.replace("3.5", "3.5%"), "line 2: holds a percentage"),
        (SPANS.replace("3.5", "#DIV/0!"), "or remove the row"),
        (SPANS.replace("800", "-800"), "line 2: has a negative step"),
        (SPANS.replace("low,high", "high,low"), "line 2: its band's low end is above"),
        (SPANS.replace("high", "top"), "has one end of a band"),
        ("task,seed,agent_steps,score\nboxing,0,1,0\nboxing,1,2,0\n", "no step in common"),
    ],
    ids=range(11),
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
