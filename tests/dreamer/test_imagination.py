import numpy as np
import pytest

from swm_ray.dreamer.imagination import liveliest_start


@pytest.mark.parametrize(
    ("length", "still_until", "start"),
    [(212, 0, 48), (212, 100, 100), (212, 212, 48), (212, 205, 200), (29, 0, 17), (2, 0, 0)],
)
def test_the_shown_frames_skip_a_still_opening(length, still_until, start):
    shades = (np.arange(length) - still_until).clip(0).astype(np.uint8)
    assert liveliest_start(np.broadcast_to(shades[:, None, None, None], (length, 4, 4, 3))) == start
