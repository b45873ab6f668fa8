import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from swm_ray import InputError
from swm_ray.dreamer.replay import RECORDED, Replay


def steps(first, count):
    numbers = np.arange(first, first + count)
    return {"first": numbers % 5 == 0, "value": numbers, "image": np.uint8(numbers % 256)[:, None]}


def windows(replay, length):
    drawn = replay.sample(3000, length, np.random.default_rng(0))
    assert drawn["image"].dtype == np.uint8
    assert (np.diff(drawn["value"]) == 1).all()
    return drawn["value"][:, 0]


@given(st.lists(st.integers(1, 9), min_size=3, max_size=12), st.integers(3, 40))
def test_windows_are_the_newest_steps_in_order(sizes, capacity):
    replay, total = Replay(capacity, chunk=4), 0
    for size in sizes:
        replay.add("a", steps(total, size))
        total += size
    assert len(replay) == min(total, capacity)
    assert set(windows(replay, 3)) == set(range(total - len(replay), total - 2))


def test_windows_are_uniform_over_streams_and_never_mix_them():
    replay = Replay(100, chunk=4)
    for name, first, count in (("a", 0, 12), ("short", 500, 2), ("b", 1000, 32)):
        replay.add(name, steps(first, count))
    assert np.mean(windows(replay, 3) < 500) == pytest.approx(10 / 40, abs=0.03)


def test_a_save_writes_only_new_steps_and_stands_alone(tmp_path):
    replay = Replay(30, chunk=4)
    replay.add("a", steps(0, 34))
    replay.save(tmp_path / "partial")
    (tmp_path / "partial").rename(tmp_path / "one")
    replay.moved(tmp_path / "partial", tmp_path / "one")
    replay.add("a", steps(34, 3))
    replay.save(tmp_path / "two")
    written = [file.name for file in (tmp_path / "two").glob("*.npz") if file.stat().st_nlink == 1]
    assert sorted(written) == ["0-8.npz", "0-9.npz"]
    (tmp_path / "one").rename(tmp_path / "gone")

    restored = Replay(30)
    for _ in range(3):
        restored.load(tmp_path / "two")
    for buffer in (replay, restored):
        buffer.add("a", steps(37, 5))
    assert len(restored) == 30
    assert (windows(restored, 6) == windows(replay, 6)).all()


def test_files_that_another_buffer_replaced_are_not_linked(tmp_path):
    ours, theirs = Replay(30, chunk=4), Replay(30, chunk=4)
    for replay, first in ((ours, 0), (theirs, 123_456)):
        replay.add("a", steps(first, 4))
        replay.save(tmp_path / "shared")
    ours.save(tmp_path / "own")
    theirs.load(tmp_path / "own")
    assert set(windows(theirs, 4)) == {0}


def test_a_state_is_not_changed_by_later_steps():
    replay, other = Replay(30, chunk=4), Replay(30, chunk=4)
    replay.add("a", steps(0, 6))
    other.set_state(replay.get_state())
    other.add("a", steps(6, 2))
    replay.add("a", steps(100, 2))
    assert set(windows(other, 8)) == {0}


def test_a_damaged_chunk_is_named_and_nothing_is_replaced(tmp_path):
    replay = Replay(30, chunk=4)
    replay.add("a", steps(0, 6))
    replay.save(tmp_path)
    (tmp_path / "0-1.npz").write_bytes((tmp_path / "0-1.npz").read_bytes()[:-40])
    with pytest.raises(InputError, match=r"0-1\.npz: is missing or damaged"):
        replay.load(tmp_path)
    assert len(replay) == 6


@pytest.mark.parametrize(("name", "newer_half"), [("a", 3 / 4), (RECORDED, 1 / 2)])
def test_recency_favours_newer_steps_but_not_a_data_sets_later_ones(name, newer_half):
    replay = Replay(42, chunk=4)
    replay.add(name, steps(0, 50))
    firsts = replay.sample(6000, 3, np.random.default_rng(0), recency=1)["value"][:, 0]
    assert set(firsts) == set(range(8, 48))
    assert np.mean(firsts >= 28) == pytest.approx(newer_half, abs=0.02)


def test_each_step_keeps_a_number_of_its_own_while_the_replay_moves_on():
    replay, numbers = Replay(20, chunk=4), {}
    for start in range(0, 40, 8):
        replay.add("a", steps(start, 8))
        replay.add("b", steps(1000 + start, 8))
        drawn = replay.sample(200, 3, np.random.default_rng(start))
        assert (np.diff(drawn["number"]) == 1).all()
        for value, number in zip(drawn["value"].flat, drawn["number"].flat, strict=True):
            assert numbers.setdefault(value, number) == number
    assert len(set(numbers.values())) == len(numbers) == 80
