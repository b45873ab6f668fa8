"""Sources whose episodes look whole one by one, and do not fit together."""

import h5py
import numpy as np


def test_flat_arrays_of_other_lengths_are_refused_even_for_the_first_episodes(cli, tmp_path):
    with h5py.File(tmp_path / "flat.h5", "w") as file:
        file["pixels"] = np.zeros((4 * 6, 8, 8, 3), np.uint8)
        file["action"], file["ep_len"] = np.zeros((4 * 5, 2)), [5] * 4
    words = [tmp_path / "flat.h5", "--out", tmp_path / "out", "--episodes", 2]
    ending = cli("dataset", "import", *words)
    assert (ending.status, (tmp_path / "out").exists()) == (2, False)
    assert "episode 0: 'pixels' has 24 rows, and the episodes span 20" in ending.err


def test_float_frames_after_integer_ones_are_refused(cli, tmp_path):
    for number, white in enumerate((np.uint8(255), np.float32(1))):
        np.savez(tmp_path / f"{number}.npz", image=np.full((3, 8, 8), white), action=np.eye(2) / 2)
    ending = cli("dataset", "import", tmp_path, "--out", tmp_path / "out")
    assert (ending.status, "1.npz: frame 0: has float32 pixels" in ending.err) == (2, True)
