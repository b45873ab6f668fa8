import numpy as np
import pandas as pd
import pytest
from toy_datasets import imported, refusal, takes

from swm_ray.bench.recordings import write_video

ACTIONS = np.float32([[0.5, -1], [0.125, 2], [0.1, 3]])


@pytest.fixture
def clips(tmp_path):
    """Two episodes, with one table for both or a table each."""

    def make(*texts, encoding="utf-8", frames=4, suffix=".csv"):
        for number, take in enumerate(takes((frames, frames))):
            write_video(tmp_path / f"clips/{number}.mp4", take.frames)
            text = texts[number % len(texts)]
            (tmp_path / f"clips/{number}{suffix}").write_bytes(text.encode(encoding))
        return tmp_path / "clips"

    return make


def actions_of(cli, folder, *flags, episode=1):
    return imported(cli, folder, *flags).store.excerpt(episode).actions


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("0.5,-1\n0.125,2\n1e-1,3", "utf-8"),
        ("0.5,-1\r\n0.125,2\r\n\r\n.1,3\r\n,\r\n", "utf-8-sig"),
        ("dx;dy\n0,5;-1\n0,125;2\n0,1;3\n", "cp1252"),
        ("Step\tdx\tdy\n0\t0.5\t\N{MINUS SIGN}1\n1\t0.125\t2\n2\t0.1\t3\n", "utf-16"),
        ("Trial 4\n\nx,Action_0,Action_1,note\n9,0.5,-1,go\n9,0.125,2,\n9,0.1,3,stop\n", "utf-8"),
        ("# rate 30\n# dx dy\n5.0e-01 -1.0e+00\n1.25e-01 2.0e+00\n1.0e-01 3.0e+00\n", "utf-8"),
        ("action_10,action_9\n-1,0.5\n2,0.125\n3,0.1\n", "utf-8"),
        ("action_y,action_x\n-1,0.5\n2,0.125\n3,0.1\n", "utf-8"),
        ("u2,u1\n-1,0.5\n2,0.125\n3,0.1\n", "utf-8"),
        ("sep=;\n0.5;-1\n0.125;2\n0.1;3\n", "utf-8"),
        (",0,1\n0,0.5,-1.0\n1,0.125,2.0\n2,0.1,3.0\n", "utf-8"),
        (",dx,dy\n0,0.5,-1.0\n1,0.125,2.0\n2,0.1,3.0\n", "utf-8"),
        ("step,0,1\n0,0.5,-1\n1,0.125,2\n2,0.1,3\n", "utf-8"),
        ("0,1\n0.5,-1.0\n0.125,2.0\n0.1,3.0\n", "utf-8"),
        ("0,1\n0.5,-1\n0.125,2\n0.1,3\n0,0\n", "utf-8"),
        ('"t","dx","dy"\n0,"0,5",-1\n1,"0,125",2\n2,"0,1",3\n3,,\n', "utf-8"),
    ],
)
def test_tables_as_people_save_them(cli, clips, text, encoding):
    np.testing.assert_array_equal(actions_of(cli, clips(text, encoding=encoding)), ACTIONS)


def test_a_workbook(cli, clips):
    folder = clips("", suffix=".xlsx")
    for file in folder.glob("*.xlsx"):
        with pd.ExcelWriter(file) as book:
            pd.DataFrame(["From the left arm"]).to_excel(
                book, sheet_name="notes", header=False, index=False
            )
            pd.DataFrame(ACTIONS).to_excel(book, sheet_name="steps")
    np.testing.assert_array_equal(actions_of(cli, folder), ACTIONS)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("dx,dy\n1,2\n3,oops\n5,6\n", "line 3, column 2: 'oops' is not a number"),
        ("dx,dy\n1,2\n3,\n5,6\n", "is NaN at step 1"),
        ("a\n0,5\n0,25\n0,1\n", "line 2 has 2 values, and the header on line 1 names 1"),
        ("0,5\n0,25\n0,1\n", "may be two numbers or one with a decimal comma"),
        ("dx;dy\n1,234;1\n2,500;1\n3;1\n", "may mark decimals or thousands"),
        ("dx;dy\n1.234;1\n2.500;1\n3;1\n", "may mark decimals or thousands"),
        ("a,A\n1,2\n3,4\n5,6\n", "two columns are 'a'"),
        ("step,a\n0,1\n2,1\n1,3\n", "line 4: 'step' goes backwards"),
        (",0\n0,0.5\n2,0.1\n1,0.3\n", "line 4: 'the index' goes backwards"),
        ("time,a\ns,m\n0,1\n1,1\n2,3\n", "line 2 is a second row without numbers"),
        ('action\n0.5\n""\n0.1\n0.2\n', "line 3 is empty, and may be a step"),
        ("#DIV/0!,1\n0.5,1\n0.1,2\n0.2,1\n", "'#DIV/0!' is not a number"),
        ("dx,dy\n", "holds no numbers"),
    ],
)
def test_tables_that_cannot_be_trusted(cli, clips, text, message):
    error = refusal(cli, clips(text))
    assert message in error
    assert "0.mp4: " in error


@pytest.mark.parametrize(
    "rows",
    [
        [[0], [0.25], [-0.5], [0.75]],
        [[0], [2], [1], [1]],
        [[0, 1], [0.25, 0.5], [-0.5, 0.1], [0.75, 0.2]],
        [[0, 1, 2], [2, 1, 0], [1, 0, 0], [0, 0, 1]],
        [[2, 5], [0.25, 0.5], [-0.5, 0.1], [0.75, 0.2]],
    ],
)
def test_a_first_row_that_may_be_pandas_header(cli, clips, rows):
    text = "".join(",".join(map(str, row)) + "\n" for row in rows)
    folder, flags = clips(text), ("--action-type", "continuous")
    assert "--header yes or --header no" in refusal(cli, folder)
    with_header, without = np.float32(rows[1:]), np.float32(rows[:-1])
    np.testing.assert_array_equal(actions_of(cli, folder, *flags, "--header", "yes"), with_header)
    np.testing.assert_array_equal(actions_of(cli, folder, *flags, "--header", "no"), without)
    # With a frame fewer or more, one reading alone fits.
    np.testing.assert_array_equal(actions_of(cli, clips(text, frames=3), *flags), with_header[:2])
    np.testing.assert_array_equal(actions_of(cli, clips(text, frames=5), *flags), np.float32(rows))


def test_another_episode_shows_that_a_first_zero_is_an_action(cli, clips):
    folder = clips("0\n2\n1\n1\n", "2\n0\n1\n1\n")
    assert actions_of(cli, folder, episode=0).argmax(1).tolist() == [0, 2, 1]


@pytest.mark.parametrize(
    "header",
    [
        "ts,dx,dy",
        "FrameNumber,dx,dy",
        "TimeMs,steer,gas",
        "battery,dx,dy",
        "step_size,dx,dy",
        "action_prob,action_0,action_1",
        "action_prob,steer,gas",
        "action,action_prob,action_value",
    ],
)
def test_no_column_becomes_an_action_by_guess(cli, clips, header):
    folder = clips(f"{header}\n7,-1,0.5\n7,2,0.125\n9,3,0.1\n")
    assert "Name those with --action" in refusal(cli, folder)
    named = ",".join(header.split(",")[:0:-1])
    np.testing.assert_array_equal(actions_of(cli, folder, "--action", named), ACTIONS)


def test_numbers_beside_words_are_not_taken_for_the_actions(cli, clips):
    folder = clips("x,y,key\n1,2,left\n0,2,up\n0,3,left\n")
    assert "which of 'x', 'y', 'key' are the action" in refusal(cli, folder)


@pytest.mark.parametrize("clock", [range(6), [0.03, 0.07, 0.1, 0.14, 0.16, 0.2]])
def test_a_clock_in_a_table_without_a_header(cli, clips, clock):
    actions = np.tile(ACTIONS, (2, 1))
    text = "".join(f"{time},{x},{y}\n" for time, (x, y) in zip(clock, actions, strict=True))
    folder = clips(text, frames=7)
    assert "as in --action 1,2" in refusal(cli, folder)
    np.testing.assert_array_equal(actions_of(cli, folder, "--action", "1,2"), actions)


def test_a_later_episode_with_more_columns_of_actions(cli, clips):
    folder = clips("action_0\n0.5\n0.1\n0.2\n", "action_0,action_1\n0.5,1\n0.1,2\n0.2,1\n")
    assert "1.mp4: its action is action_0,action_1" in refusal(cli, folder)


def test_a_table_of_states_gives_no_actions(cli, clips):
    clips("step,dx,dy\n0,0.5,-1\n1,0.125,2\n2,0.1,3\n")
    folder = clips("step,x,y\n0,5,6\n1,7,8\n2,5,6\n3,7,8\n", suffix="_state.csv")
    stored = imported(cli, folder).store.excerpt(0)
    np.testing.assert_array_equal(stored.actions, ACTIONS)
    assert stored.states.tolist() == [[5, 6], [7, 8]] * 2


@pytest.mark.parametrize(
    "rows",
    [
        ["frame,reward,ts", *(f"{n},0,{n / 10}" for n in range(19))],
        [f"{n // 2 / 10 + 0.1},{n % 3 - 0.5}" for n in range(19)],
    ],
)
def test_a_clock_alone_or_with_repeated_ticks(cli, clips, rows):
    assert "only ever rises" in refusal(cli, clips("\n".join(rows), frames=20))


def test_a_clock_in_many_short_episodes(cli, tmp_path):
    for number, take in enumerate(takes([4] * 5)):
        write_video(tmp_path / f"short/{number}.mp4", take.frames)
        (tmp_path / f"short/{number}.csv").write_text("0.1,0.5\n0.2,-0.5\n0.3,0.25\n")
    assert "as in --action 1" in refusal(cli, tmp_path / "short")
