"""How well decoded frames draw the ball. Errors are squared, on pixels from 0 to 1."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from swm_ray.dreamer.ball.episodes import BallEpisode
from swm_ray.evaluation.statistics import over_episodes
from swm_ray.seeds import derive_seed


def pixel_scores(
    episodes: Sequence[BallEpisode],
    decoded: Sequence[NDArray[np.uint8]],
    counted: Sequence[NDArray[np.bool_]],
    seed: int,
) -> dict[str, dict[str, float]]:
    """Of each episode's decoded frames [T, H, W, C], at the `counted` steps, which show the ball.

    `recovered` is 1 for a perfect ball, and 0 for a perfect frame that lacks it. `shuffled` takes
    the frames decoded for other steps: a decoder earns that much without knowing the ball's place.
    """
    places = np.array([(n, t) for n, flags in enumerate(counted) for t in flags.nonzero()[0]])
    others = np.random.default_rng(derive_seed(seed, "ball", "pixels")).permutation(places)
    sums = np.zeros((len(episodes), 6))
    for (number, step), (other, its_step) in zip(places, others, strict=True):
        clean, without = episodes[number].clean[step], episodes[number].without[step]
        drawn, on = decoded[number][step], np.any(clean != without, axis=-1)
        sums[number] += (
            on.sum(),
            on.size - on.sum(),
            _squares(drawn[on], clean[on]),
            _squares(drawn, clean),
            _squares(without[on], clean[on]),
            _squares(decoded[other][its_step][on], clean[on]),
        )
    on_count, off_count, ball, whole, without_ball, shuffled = sums[sums[:, 0] > 0].T
    return {
        "ball": over_episodes(np.divide, ball, on_count, seed=seed),
        "other": over_episodes(np.divide, whole - ball, off_count, seed=seed),
        "without_ball": over_episodes(np.divide, without_ball, on_count, seed=seed),
        "shuffled": over_episodes(np.divide, shuffled, on_count, seed=seed),
        "recovered": over_episodes(_recovered, ball, without_ball, seed=seed),
        "recovered_shuffled": over_episodes(_recovered, shuffled, without_ball, seed=seed),
    }


def _squares(drawn: NDArray[np.uint8], clean: NDArray[np.uint8]) -> float:
    """Summed over pixels, and averaged over channels."""
    misses = drawn.astype(np.int64) - clean
    return float(np.vdot(misses, misses)) / (255**2 * clean.shape[-1])


def _recovered(error: NDArray, without_ball: NDArray) -> NDArray:
    return 1 - error / without_ball
