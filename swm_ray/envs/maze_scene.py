"""The U-maze in MuJoCo: its model, its physics and its camera. Lengths are the state's."""

import math

import numpy as np
from numpy.typing import NDArray

from swm_ray.envs.headless import prepare_mujoco
from swm_ray.envs.looks import FRAME, Colour, Look

VIEW = (-0.2, 3.8)  # what the camera sees at the height of the ball's centre, along x and y

_CELLS = ("#####", "#...#", "#.#.#", "#.#.#", "#####")  # as the camera sees them, with y up
_FIRST_CELL = -0.2
_SUBSTEPS = 5
_SPEED_LIMIT = 5.0
_FIELD_OF_VIEW = 45.0
_FLOOR_DEPTH = 0.1
_FLOOR_TONES = np.array([(51, 76, 102), (26, 51, 76)], np.uint8)

_MODEL = """
<mujoco model="maze">
  <option timestep="0.01" gravity="0 0 0" integrator="Euler" iterations="20"/>
  <visual>
    <global offwidth="{frame}" offheight="{frame}"/>
    <quality shadowsize="0" offsamples="0" numslices="16" numstacks="8" numquads="1"/>
    <headlight ambient="0.4 0.4 0.4" diffuse="0.6 0.6 0.6" specular="0 0 0"/>
  </visual>
  <default>
    <joint type="slide" damping="1"/>
    <geom condim="1" margin="0.002" contype="0"/>
    <motor gear="100" ctrlrange="-1 1"/>
  </default>
  <asset>
    <texture name="floor" type="2d" builtin="flat" width="{frame}" height="{frame}"/>
    <material name="floor" texture="floor"/>
  </asset>
  <worldbody>
    <camera pos="{middle} {middle} {height}" fovy="{field_of_view}"/>
    <geom name="floor" type="plane" pos="{middle} {middle} -{floor_depth}"
          size="{floor} {floor} {floor}" material="floor" conaffinity="0"/>
    {walls}
    <body>
      <joint name="x" axis="1 0 0"/>
      <joint name="y" axis="0 1 0"/>
      <geom size="0.1" density="1000" contype="1" group="3"/>
      <site size="0.2" rgba="{agent}"/>
    </body>
  </worldbody>
  <actuator><motor joint="x"/><motor joint="y"/></actuator>
</mujoco>
"""


class MazeScene:
    def __init__(self, look: Look) -> None:
        prepare_mujoco()
        from dm_control.mujoco import Camera, Physics

        self._physics = Physics.from_xml_string(_model(look))
        floor = _published_floor() if look.background is None else look.background
        self._physics.model.tex_data[:] = floor.ravel()
        self._camera = Camera(self._physics, FRAME, FRAME, camera_id=0)
        self._model, self._data = self._physics.model.ptr, self._physics.data.ptr

    def place(self, state: NDArray) -> None:
        import mujoco

        mujoco.mj_resetData(self._model, self._data)
        self._data.qpos[:], self._data.qvel[:] = state[:2], state[2:]

    def push(self, action: NDArray) -> tuple[NDArray, bool]:
        """The next state, and whether the ball touched a wall on the way."""
        import mujoco

        data, touched = self._data, False
        data.qvel[:] = data.qvel.clip(-_SPEED_LIMIT, _SPEED_LIMIT)
        data.ctrl[:] = action.clip(-1, 1)
        for _ in range(_SUBSTEPS):
            mujoco.mj_step(self._model, data)
            touched |= data.ncon > 0
        return np.concatenate([data.qpos, data.qvel]), touched

    def frame(self) -> NDArray[np.uint8]:
        return self._render(segmentation=False).copy()

    def masks(self) -> dict[str, NDArray[np.bool_]]:
        import mujoco

        index, kind = self._render(segmentation=True).transpose(2, 0, 1)
        is_floor = index == self._model.geom("floor").id
        return {
            "agent": kind == int(mujoco.mjtObj.mjOBJ_SITE),
            "walls": (kind == int(mujoco.mjtObj.mjOBJ_GEOM)) & ~is_floor,
        }

    def close(self) -> None:
        self._physics.free()

    def _render(self, segmentation: bool) -> NDArray:
        import mujoco

        # A step leaves the bodies where its last substep began.
        mujoco.mj_kinematics(self._model, self._data)
        mujoco.mj_camlight(self._model, self._data)
        return self._camera.render(segmentation=segmentation)


def _model(look: Look) -> str:
    half = (VIEW[1] - VIEW[0]) / 2
    height = half / math.tan(math.radians(_FIELD_OF_VIEW / 2))
    walls = (
        f'<geom type="box" size="0.5 0.5 0.2" pos="{_FIRST_CELL + x} {_FIRST_CELL + y} 0" '
        f'rgba="{_rgba(look.colours["walls"])}"/>'
        for y, row in enumerate(reversed(_CELLS))
        for x, cell in enumerate(row)
        if cell == "#"
    )
    return _MODEL.format(
        frame=FRAME,
        middle=VIEW[0] + half,
        height=height,
        field_of_view=_FIELD_OF_VIEW,
        floor_depth=_FLOOR_DEPTH,
        floor=half * (height + _FLOOR_DEPTH) / height,  # so that its texture just fills the frame
        walls="".join(walls),
        agent=_rgba(look.colours["agent"]),
    )


def _published_floor() -> NDArray[np.uint8]:
    squares = np.arange(FRAME) * 8 // FRAME
    return _FLOOR_TONES[np.add.outer(squares, squares) % 2]


def _rgba(colour: Colour) -> str:
    return " ".join(str(channel / 255) for channel in (*colour, 255))
