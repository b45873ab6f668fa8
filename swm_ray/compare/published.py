"""Table 2 of Small Features Matter: Atari100k returns, each a mean over seeds."""

from collections.abc import Sequence
from statistics import fmean, median
from typing import NamedTuple

from swm_ray.envs.atari100k import GAMES, human_normalised

# The paper ran the last two itself, and quotes the others from their own papers.
_METHODS = ("SimPLe", "TWM", "IRIS", "DreamerV3", "DreamerV3 + ATC")
_RETURNS = {
    "alien": (617, 675, 420, 804, 1348),
    "amidar": (74, 122, 143, 122, 128),
    "assault": (527, 683, 1524, 642, 737),
    "asterix": (1128, 1116, 854, 1190, 1401),
    "bank_heist": (34, 467, 53, 752, 981),
    "battle_zone": (4031, 5068, 13074, 11600, 9289),
    "boxing": (8, 78, 70, 71, 76),
    "breakout": (16, 20, 84, 24, 52),
    "chopper_command": (979, 1697, 1565, 680, 726),
    "crazy_climber": (62584, 71820, 59234, 86000, 89040),
    "demon_attack": (208, 350, 2034, 203, 155),
    "freeway": (17, 24, 31, 0, 0),
    "frostbite": (237, 1476, 259, 1124, 1361),
    "gopher": (597, 1675, 2236, 4358, 3495),
    "hero": (2657, 7254, 7037, 12070, 7019),
    "jamesbond": (101, 362, 463, 290, 425),
    "kangaroo": (51, 1240, 838, 4080, 5227),
    "krull": (2204, 6349, 6616, 7326, 7618),
    "kung_fu_master": (14862, 24555, 21760, 19100, 26744),
    "ms_pacman": (1480, 1588, 999, 1370, 2056),
    "pong": (13, 19, 15, 19, 21),
    "private_eye": (35, 87, 100, 140, 100),
    "qbert": (1289, 3331, 746, 1875, 1053),
    "road_runner": (5641, 9109, 9615, 14613, 9721),
    "seaquest": (683, 774, 661, 571, 547),
    "up_n_down": (3350, 15982, 3546, 7274, 19302),
}
_PRINTED = {
    "mean": (0.33, 0.96, 1.05, 1.04, 1.21),
    "median": (0.13, 0.51, 0.29, 0.49, 0.63),
    "iqm": (0.130, 0.459, 0.501, 0.502, 0.589),
    "optimality_gap": (0.729, 0.513, 0.512, 0.503, 0.473),
}

AGENT_STEPS = 100_000
NOTE = (
    "Published rows are from Table 2 of Small Features Matter, and were not run here. Their mean "
    "and median are recomputed from its returns on the games compared. Its IQM and gap need "
    "single runs, so they are as printed, and only for all 26 games. On those, the returns of "
    "DreamerV3 + ATC give a mean of 117% and a median of 65%, where the paper prints 121% and 63%."
)


class Published(NamedTuple):
    name: str
    returns: dict[str, float]  # by task
    values: dict[str, float]  # by aggregate, as far as they are known for these tasks
    printed: dict[str, float]  # the paper's own aggregates over all 26 games


def published_rows(tasks: Sequence[str]) -> list[Published]:
    """Best first. Every task must be one of the 26 games."""
    games = [task.removeprefix("atari/") for task in tasks]
    rows = []
    for column, method in enumerate(_METHODS):
        scores = [human_normalised(game, _RETURNS[game][column]) for game in games]
        printed = {name: values[column] for name, values in _PRINTED.items()}
        recomputed = {"mean": fmean(scores), "median": median(scores)}
        values = printed | recomputed if len(games) == len(GAMES) else recomputed
        returns = {f"atari/{game}": float(row[column]) for game, row in _RETURNS.items()}
        rows.append(Published(f"{method} (published)", returns, values, printed))
    return sorted(rows, key=lambda row: -row.values["mean"])
