import json
import os
import pickle
import tempfile
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from toy_envs import Slider

from swm_ray import InputError
from swm_ray.config.data import DataConfig
from swm_ray.data.episodes import EpisodeStore
from swm_ray.data.shards import Store, cut
from swm_ray.data.splits import Split, WindowIndex
from swm_ray.envs.rollouts import collect_episode


def filled(root, whole, size):
    store = Store(root, cut(len(whole), size))
    for shard, span in enumerate(store.spans):
        with store.write(shard) as writer:
            for row in span:
                writer.append("rows", whole[row : row + 1])
    return store


@given(st.integers(1, 30), st.integers(4, 12), st.integers(0, 9))
def test_a_store_gathers_like_one_array(count, size, wanted):
    rng = np.random.default_rng(count)
    whole = rng.normal(size=(count, 3, 2)).astype(np.float16)
    rows, columns = rng.integers(count, size=(wanted, 2)), rng.integers(3, size=(wanted, 2))
    with tempfile.TemporaryDirectory() as root:
        store = pickle.loads(pickle.dumps(filled(Path(root), whole, size)))
        np.testing.assert_array_equal(store.gather("rows", rows), whole[rows])
        np.testing.assert_array_equal(store.gather("rows", rows, columns), whole[rows, columns])


def test_writing_and_reading_never_hold_a_shard_in_memory(tmp_path):
    whole = np.broadcast_to(np.float32(1), (400, 25_000))
    tracemalloc.start()
    rows = filled(tmp_path, whole, 200).gather("rows", np.array([399, 0]))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert rows.sum() == 50_000
    assert peak < whole.nbytes / 20


def test_an_interrupted_shard_leaves_nothing(tmp_path):
    store = Store(tmp_path, cut(4, 4))

    def write():
        with store.write(0) as writer:
            writer.append("rows", np.zeros((2, 3)))
            assert store.missing() == [0]
            writer.append("rows", np.zeros((2, 4)))

    with pytest.raises(ValueError, match="rows of 'rows' changed"):
        write()
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("damage", ["cut", "flipped", "gone", "manifest"])
def test_a_damaged_shard_counts_as_missing(tmp_path, capsys, damage):
    store = filled(tmp_path, np.arange(12.0), 4)
    file = store.path(1) / ("manifest.json" if damage == "manifest" else "rows.npy")
    content = file.read_bytes()
    file.write_bytes(content[:-1] + b"!" if damage == "flipped" else content[:-9])
    os.utime(file, (0, file.stat().st_mtime + 1))
    if damage == "gone":
        file.unlink()
    assert store.missing() == [1]
    assert "is damaged, and will be made again" in capsys.readouterr().err


def test_a_shard_of_a_later_release_is_refused_and_kept(tmp_path):
    store = filled(tmp_path, np.arange(4.0), 4)
    manifest = store.path(0) / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format": 2}))
    with pytest.raises(InputError, match="later release"):
        store.missing()
    assert manifest.exists()


def test_episodes_of_unequal_length_come_back_and_hash_alike_in_any_sharding(tmp_path):
    env = Slider(ends_after=(1, 9))
    episodes = [collect_episode(env, DataConfig(steps=8, frame_stride=2), 0, n) for n in range(8)]
    hashes = []
    for size, contents in ((3, episodes), (8, episodes), (4, episodes[::-1])):
        store = EpisodeStore(tmp_path / str(size), cut(8, size))
        for shard, span in enumerate(store.spans):
            store.write_episodes(shard, (contents[index] for index in span))
        frames = np.concatenate([episode.frames for episode in contents])
        assert store.lengths.tolist() == [len(episode.frames) for episode in contents]
        np.testing.assert_array_equal(store.frames(range(len(frames))), frames)
        hashes.append(store.content_hash())
    assert hashes[0] == hashes[1] != hashes[2]


@given(st.integers(2, 500), st.sampled_from([0.1, 0.25, 0.3, 0.5]))
def test_the_split_has_its_share_and_survives_more_data(count, share):
    held = Split().held_out(count := count + 8, share)
    assert held.sum() == int(count * share + 1e-9)
    assert (Split().held_out(2 * count, share)[:count] == held).all()


@given(st.lists(st.sampled_from("abcdefghijkl"), min_size=2).filter(lambda one: len({*one}) > 1))
def test_twins_stay_on_one_side(digests):
    held = Split.of(digests).held_out(len(digests), 0.25)
    sides = [{one for one, side in zip(digests, held, strict=True) if side == n} for n in (0, 1)]
    assert not sides[0] & sides[1]
    assert len(sides[1]) == max(1, len({*digests}) // 4)


def test_a_sources_validation_episodes_and_their_twins_are_the_held_out_ones():
    assert Split.of("abcdb", [3, 4, 9]).held_out(5, 0.5).tolist() == [0, 1, 0, 1, 1]
    for split in (Split.of("aaa"), Split.of("aba", [0, 1])):
        with pytest.raises(InputError, match="none is left to train on"):
            split.held_out(3, 0.5)


@given(st.lists(st.tuples(st.integers(1, 6), st.booleans()), min_size=1), st.integers(1, 4))
def test_windows_are_all_those_inside_one_chosen_episode(episodes, span):
    lengths, chosen = map(np.array, zip(*episodes, strict=True))
    owner = np.repeat(np.arange(len(lengths)), lengths)
    firsts = range(len(owner) - span + 1)
    expected = [n for n in firsts if chosen[owner[n]] and owner[n] == owner[n + span - 1]]
    index = WindowIndex.of(lengths, chosen, span)
    found, frames = index.locate(np.arange(index.total))
    assert frames.tolist() == expected
    assert (found == owner[frames]).all()
