"""What an environment's optional `find_ball()` returns while a ball is in play."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class Ball(NamedTuple):
    centre: tuple[float, float]  # x and y in pixels of `without`, from its top left corner
    without: NDArray[np.uint8]  # the latest frame, drawn without the ball
    action: int | None = None  # a discrete action that keeps it in play, if one is needed now
