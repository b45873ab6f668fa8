"""Small recordings, and what importing them must give."""

import os

import numpy as np

from swm_ray.bench.recordings import Take
from swm_ray.data.dataset import Dataset


def takes(lengths=(5, 9, 3), shape=(16, 24)):
    rng = np.random.default_rng(0)
    return [
        Take(
            rng.integers(0, 256, (n, *shape, 3), np.uint8),
            *(rng.uniform(-1, 1, (n, width)).astype(np.float32) for width in (2, 3, 4)),
        )
        for n in lengths
    ]


def smooth_takes(lengths=(13, 21, 7)):
    """A bar that moves, which a lossy codec keeps well enough to tell any two frames apart."""
    made = takes(lengths, (64, 96))
    for number, take in enumerate(made):
        take.frames[:] = 40 + 60 * number, 70, 200
        for step, frame in enumerate(take.frames):
            frame[16:48, 4 * step : 4 * step + 12] = 230
    return made


def imported(cli, source, *flags):
    out = source.parent / f"imported{len(list(source.parent.iterdir()))}"
    ending = cli("dataset", "import", source, "--out", out, *flags)
    assert ending.status == 0, ending.err
    return Dataset.open(out)


def refusal(cli, source, *flags):
    """The message, once it is known that nothing was left behind."""
    before = sorted(source.parent.rglob("*"))
    ending = cli("dataset", "import", source, "--out", source.parent / "new/refused", *flags)
    assert (ending.status, ending.out) == (2, "")
    assert sorted(source.parent.rglob("*")) == before
    return ending.err[ending.err.index("error: ") :]


def frames_of(dataset, episode):
    return np.stack(list(dataset.store.excerpt(episode).frames))


def assert_holds(dataset, expected, tolerance=0, numbers=("proprio", "states")):
    assert dataset.store.lengths.tolist() == [len(take.frames) for take in expected]
    for episode, take in enumerate(expected):
        stored, frames = dataset.store.excerpt(episode), frames_of(dataset, episode)
        np.testing.assert_array_equal(stored.actions, take.actions[:-1], strict=True)
        for name in numbers:
            np.testing.assert_array_equal(getattr(stored, name), getattr(take, name), strict=True)
        assert frames.shape == take.frames.shape
        errors = np.abs(frames[:, None].astype(np.int16) - take.frames).mean((2, 3, 4))
        assert errors.diagonal().max() <= tolerance
        assert errors.argmin(1).tolist() == list(range(len(frames)))


class Trap:
    """Makes a folder when it is unpickled."""

    def __init__(self, folder):
        self.folder = str(folder)

    def __reduce__(self):
        return os.mkdir, (self.folder,)


def cut_short(path, share=0.6):
    content = path.read_bytes()
    path.write_bytes(content[: int(share * len(content))])
