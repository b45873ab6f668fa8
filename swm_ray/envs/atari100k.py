"""The 26 games of Atari100k, and the reference scores that put their returns on one scale."""

from typing import NamedTuple

from swm_ray.envs.arguments import choice


class Game(NamedTuple):
    actions: int  # in the minimal set
    random: float
    human: float


GAMES = {
    "alien": Game(18, 227.8, 7127.7),
    "amidar": Game(10, 5.8, 1719.5),
    "assault": Game(7, 222.4, 742.0),
    "asterix": Game(9, 210.0, 8503.3),
    "bank_heist": Game(18, 14.2, 753.1),
    "battle_zone": Game(18, 2360.0, 37187.5),
    "boxing": Game(18, 0.1, 12.1),
    "breakout": Game(4, 1.7, 30.5),
    "chopper_command": Game(18, 811.0, 7387.8),
    "crazy_climber": Game(9, 10780.5, 35829.4),
    "demon_attack": Game(6, 152.1, 1971.0),
    "freeway": Game(3, 0.0, 29.6),
    "frostbite": Game(18, 65.2, 4334.7),
    "gopher": Game(8, 257.6, 2412.5),
    "hero": Game(18, 1027.0, 30826.4),
    "jamesbond": Game(18, 29.0, 302.8),
    "kangaroo": Game(18, 52.0, 3035.0),
    "krull": Game(18, 1598.0, 2665.5),
    "kung_fu_master": Game(14, 258.5, 22736.3),
    "ms_pacman": Game(9, 307.3, 6951.6),
    "pong": Game(6, -20.7, 14.6),
    "private_eye": Game(18, 24.9, 69571.3),
    "qbert": Game(6, 163.9, 13455.0),
    "road_runner": Game(18, 11.5, 7845.0),
    "seaquest": Game(18, 68.4, 42054.7),
    "up_n_down": Game(6, 533.4, 11693.2),
}


def human_normalised(game: str, score: float) -> float:
    """0 for random play and 1 for the human reference."""
    reference = GAMES[choice("Atari100k game", game, GAMES)]
    return (score - reference.random) / (reference.human - reference.random)
