"""A video's decoded frames, as its metadata says that they look."""

from fractions import Fraction

import numpy as np
from av.video.frame import VideoFrame
from av.video.reformatter import ColorPrimaries, ColorTrc, VideoReformatter
from numpy.typing import NDArray

from swm_ray.errors import InputError

_HDR = (ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67)
_TILT = 0.02  # the tangent of about a degree


class Display:
    """`aspect` is a pixel's width over its height. PyAV heeds the colour range and matrix."""

    def __init__(self, aspect: Fraction | None) -> None:
        self._aspect, self._converter = aspect or 1, VideoReformatter()
        self._matrix = np.eye(2)

    def show(self, frame: VideoFrame) -> NDArray:
        """uint8 RGB, upright."""
        if frame.format.name.startswith("gray") and frame.format.components[0].bits > 8:
            raise InputError(
                "its video is grey of over 8 bits, as depth is. Choose another --image, or "
                "convert it to 8 bits"
            )
        hdr = frame.color_trc in _HDR
        rgb = self._converter.reformat(
            frame,
            width=round(frame.width * self._aspect),
            format="rgb24",
            dst_color_trc=ColorTrc.BT709 if hdr else None,
            dst_color_primaries=ColorPrimaries.BT709 if hdr else None,
        )
        # H.264's own matrix comes with one frame, and holds for those after it.
        if (stated := frame.side_data.get("DISPLAYMATRIX")) is not None:
            self._matrix = np.frombuffer(bytes(stated), np.int32).reshape(3, 3)[:2, :2] / 2**16
        return _oriented(rgb.to_ndarray(), self._matrix)


def _oriented(picture: NDArray, matrix: NDArray) -> NDArray:
    """The stored pixel (x, y) is shown at (x, y) @ matrix, up to a shift."""
    if abs(matrix[0, 1]) > abs(matrix[0, 0]):
        picture, matrix = picture.swapaxes(0, 1), matrix[::-1]
    (across, slant), (shear, down) = matrix
    if abs(slant) > _TILT * abs(across) or abs(shear) > _TILT * abs(down):
        raise InputError(
            "its video's display matrix turns it by other than a right angle. Encode it again "
            "as it should look"
        )
    return picture[:: -1 if down < 0 else 1, :: -1 if across < 0 else 1]
