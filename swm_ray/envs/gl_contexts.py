"""Lets MuJoCo's renderers share a process.

A thread has one current OpenGL context, and every call goes to it. Gymnasium's viewer assumes that
its own is current, dm_control trusts its record of the last one that it chose, and neither knows of
the other. So one draws into the other's context, or deletes the other's buffers when it is freed.
The libraries' classes are mended, since an environment may keep its renderer anywhere.
"""

import atexit
import gc
import sys
import weakref
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache, partial
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

import numpy as np

Backend = Callable[[], AbstractContextManager[None]]
Mend = Callable[[Any], None]


@cache
def separate_contexts(backend: Backend) -> None:
    """Mends each renderer, now or once it is imported. Gymnasium's are made under `backend()`."""
    mends: dict[str, Mend] = {
        "gymnasium.envs.mujoco.mujoco_rendering": partial(_mend_gymnasium, backend=backend),
        "dm_control._render.base": _mend_dm_control,
        "mujoco": _mend_mujoco,
    }
    for name in mends.keys() & sys.modules.keys():
        mends[name](sys.modules[name])
    sys.meta_path.insert(0, _OnImport(mends))


class _OnImport(MetaPathFinder):
    """A user's function may import a renderer and draw with it in one call.

    Importing them beforehand would fix their back end, and slow down all other environments.
    """

    def __init__(self, mends: dict[str, Mend]) -> None:
        self._mends = mends

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if name not in self._mends or not (spec := PathFinder.find_spec(name, path)):
            return None
        loader: Any = spec.loader
        execute = loader.exec_module

        def exec_module(module: ModuleType) -> None:
            execute(module)
            self._mends[name](module)

        loader.exec_module = exec_module
        return spec


@contextmanager
def _undisturbed() -> Iterator[None]:
    """A renderer that the garbage collector freed now would take the current context with it."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collecting:
            gc.enable()


def _mend_gymnasium(module: Any, backend: Backend) -> None:
    viewer = module.OffScreenViewer
    create, draw = viewer.__init__, viewer.render

    def init(self: Any, *args: Any, **kwargs: Any) -> None:
        with backend(), _undisturbed():
            create(self, *args, **kwargs)
        alive = weakref.ref(self)
        atexit.register(lambda: alive() and free(alive()))  # while the display is still there
        # Its free camera aims at the scene as first drawn, so each worker would have its own view.
        at_rest = module.mujoco.MjData(self.model)
        module.mujoco.mj_kinematics(self.model, at_rest)
        self.cam.lookat[:] = np.median(at_rest.geom_xpos, axis=0)

    @_undisturbed()
    def render(self: Any, *args: Any, **kwargs: Any) -> Any:
        if not hasattr(self, "con"):
            raise RuntimeError("a closed environment cannot render")
        self.make_context_current()
        return draw(self, *args, **kwargs)

    @_undisturbed()
    def free(self: Any) -> None:
        if (buffers := vars(self).pop("con", None)) and not sys.is_finalizing():
            self.make_context_current()
            buffers.free()
            self.opengl_context.free()

    # Its own `close` also ends GLFW, for all viewers.
    viewer.__init__, viewer.render, viewer.free, viewer.close = init, render, free, free


def _mend_dm_control(module: Any) -> None:
    context = module.ContextBase
    enter = context.make_current

    @contextmanager
    def make_current(self: Any) -> Iterator[Any]:
        with _undisturbed(), enter(self) as gl:
            gl.call(self._platform_make_current)
            yield gl

    context.make_current = make_current


def _mend_mujoco(module: Any) -> None:
    if renderer := getattr(module, "Renderer", None):  # absent if no GL library loads
        for name in ("__init__", "render", "close"):
            setattr(renderer, name, _undisturbed()(getattr(renderer, name)))
