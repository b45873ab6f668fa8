"""Atari100k's games under the names that people give them."""

import re

from swm_ray.data.labels import label_key
from swm_ray.envs.atari100k import GAMES

_SQUASHED = {game.replace("_", ""): game for game in GAMES} | {"upanddown": "up_n_down"}
_DECORATED = re.compile(
    r"(?:gym)?(?:alepy)?(?:atari100k|atari|ale)?"
    rf"({'|'.join(_SQUASHED)})"
    r"(?:noframeskip|deterministic)?(?:v[0-9])?"
)


def game_of(task: str) -> str | None:
    """`ms_pacman` for atari/ms_pacman, Ms. Pac-Man, ALE/MsPacman-v5 and MsPacmanNoFrameskip-v4."""
    match = _DECORATED.fullmatch(re.sub(r"[\W_]", "", label_key(task)))
    return _SQUASHED[match[1]] if match else None
