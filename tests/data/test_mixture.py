"""Several data sets as one."""

import numpy as np
import pytest
from toy_datasets import imported, takes

from swm_ray.bench.recordings import write_npz
from swm_ray.data.mixture import Mixture
from swm_ray.data.splits import Shares, WindowIndex
from swm_ray.errors import InputError


@pytest.fixture
def made(cli, tmp_path):
    def make(lengths, *flags, shape=(16, 24), more=lambda take: {}):
        source = tmp_path / f"source{len([*tmp_path.iterdir()])}"
        write_npz(source, [take._asdict() | more(take) for take in takes(lengths, shape)])
        return str(imported(cli, source, *flags).path)

    return make


def test_every_beginning_holds_some_of_each_set_and_each_has_held_out_episodes(made):
    data = Mixture([made(range(10, 16)), made([3, 4])])
    assert data.lengths.tolist() == [10, 3, 11, 12, 13, 4, 14, 15]
    np.testing.assert_array_equal(data.excerpt(5).actions, takes([3, 4])[1].actions[:-1])
    held = data.split(8).held_out(8, 0.1)
    assert sorted(data.lengths[held]) == [4, 15]


def test_windows_are_drawn_by_the_weights_and_stay_inside_their_episodes():
    lengths, origins = np.array([100, 4, 300, 6]), np.array([0, 1, 0, 1])
    index = WindowIndex.of(lengths, lengths > 0, 3, Shares(origins, (1, 3)))
    episodes, firsts = index.locate(np.random.default_rng(0).integers(index.total, size=40_000))
    assert origins[episodes].mean() == pytest.approx(0.75, abs=0.01)
    assert {*firsts[origins[episodes] == 1]} == {100, 101, 404, 405, 406, 407}


def test_discrete_actions_keep_their_meaning(made):
    low, high = (
        made([4, 5], more=lambda take, n=first: {"actions": n + np.arange(len(take.frames)) % 2})
        for first in (0, 2)
    )
    data = Mixture([high, low])
    assert data.choices == [0, 1, 2, 3]
    assert [data.excerpt(n).actions.argmax(1).tolist() for n in (0, 1)] == [[2, 3, 2], [0, 1, 0]]


def test_cameras_are_matched_by_name(made):
    def wrist(take):
        return {"obs/wrist": take.frames[:, :8, :8]}

    one, other = (
        made([3, 4], "--image", names, more=wrist) for names in ("frames,wrist", "obs/wrist,frames")
    )
    data = Mixture([one, other])
    np.testing.assert_array_equal(*(next(data.excerpt(n).frames) for n in (0, 1)))
    alone = Mixture([one, other], ["wrist"])
    np.testing.assert_array_equal(next(alone.excerpt(1).frames), takes([3])[0].frames[0, :8, :8])
    with pytest.raises(InputError, match="no one camera 'top'"):
        Mixture([one], ["top"])
    with pytest.raises(InputError, match="has the camera 'frames', not 'wrist'"):
        Mixture([one, made([3, 4], shape=(8, 8))], ["wrist"])


def test_sets_that_do_not_fit_are_refused_with_the_difference(cli, made):
    first, other = made([30] * 2), made([30] * 2, "--action", "states", shape=(8, 8))
    ending = cli("train", "--data", first, "--data", other, "--dry-run")
    assert ending.status == 2
    assert (
        "frames of 8x8, not frames of 16x24; actions of 4 numbers, not actions of 2 numbers"
        in ending.err
    )
    assert "names a data set twice" in cli("train", "--data", first, "--data", first).err
    assert "one for each --data" in cli("train", "--data", first, "data.weights=[1,2]").err
