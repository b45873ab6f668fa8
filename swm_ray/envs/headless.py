"""MuJoCo's rendering without a screen, in a process that also trains with torch.

Mesa, which serves EGL and OSMesa, loads the system's LLVM for all libraries to see. triton has its
own LLVM, and if it loads after Mesa it binds to the other one and segfaults. torch's optimisers
load triton. dm_control loads Mesa on import if MUJOCO_GL is `egl` or `osmesa`, and `ray.rllib`
imports dm_control. So MUJOCO_GL is never left set here: child processes would inherit the crash.
"""

import importlib
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path

from swm_ray.envs.gl_contexts import separate_contexts
from swm_ray.errors import RunError

GL_PACKAGES = "libegl1 libgl1-mesa-dri libegl-mesa0 libosmesa6"

_HEADLESS = ("egl", "osmesa")
_EGL_DEVICE = "MUJOCO_EGL_DEVICE_ID"
_MATCHED = "SWM_RAY_EGL_MATCHED"  # the CUDA_VISIBLE_DEVICES for which that was found
_PROBE_SECONDS = 120
_PROBE = """
import os
from dm_control.mujoco import Physics
scene = "<mujoco><visual><quality shadowsize='0'/></visual><worldbody><geom size='1'/></worldbody>"
frame = Physics.from_xml_string(scene + "</mujoco>").render(16, 16)
assert frame.std() > 0, "the frame is blank"
os._exit(0)
"""


@cache
def prepare_mujoco() -> str:
    """Makes dm_control able to render in this process, and returns the back end's name.

    It works before or after dm_control was imported, and later calls cost nothing.
    """
    _render_on_own_gpu()
    backend = find_backend()
    load_triton()
    with _variables(MUJOCO_GL=backend, PYOPENGL_PLATFORM=os.environ.get("PYOPENGL_PLATFORM", "")):
        render = importlib.import_module("dm_control._render")
        if backend != render.BACKEND:
            # An earlier import chose GLFW, which needs a screen. Only this module holds the choice.
            importlib.reload(render)
        importlib.import_module("dm_control.mujoco")
        if backend == "egl":
            # MuJoCo's first context registers the display's end at exit, where the last registered
            # runs first. Contexts that dm_control made before it could no longer be freed.
            importlib.import_module("mujoco.egl").GLContext(1, 1).free()
    if backend == "osmesa":
        # By default it draws on a thread of its own, which is gone when contexts are freed at exit.
        same_thread = render.executor.PassthroughRenderExecutor
        vars(render)["Renderer"] = partial(render.Renderer, render_executor_class=same_thread)
    mend_renderers()
    return backend


def _render_on_own_gpu() -> None:
    """Ray and SLURM say which GPU a worker holds in CUDA_VISIBLE_DEVICES."""
    held = os.environ.get("CUDA_VISIBLE_DEVICES", "")
    if os.environ.get(_MATCHED, held) != held:  # the driver's match, and not the user's choice
        os.environ.pop(_EGL_DEVICE, None)
    if held and _EGL_DEVICE not in os.environ:
        command = [sys.executable, "-P", str(Path(__file__).with_name("egl_device.py"))]
        with suppress(subprocess.TimeoutExpired):
            found = subprocess.run(command, capture_output=True, text=True, timeout=_PROBE_SECONDS)
            if found.stdout.strip().isdigit():
                os.environ.update({_EGL_DEVICE: found.stdout.strip(), _MATCHED: held})


def mend_renderers() -> None:
    """From now on they draw side by side, and Gymnasium's needs no screen."""
    separate_contexts(_mujoco_backend)


@contextmanager
def _mujoco_backend() -> Iterator[None]:
    """For code that reads MUJOCO_GL when it first draws, as Gymnasium's MuJoCo tasks do."""
    with _variables(MUJOCO_GL=prepare_mujoco()):
        yield


def load_triton() -> None:
    """Imports triton, if it is installed, in a way that survives a Mesa that is already loaded.

    Call it before the first optimiser is made in any process that has imported dm_control.
    """
    if "triton" in sys.modules or find_spec("triton") is None:
        return
    # A triton that cannot be imported cannot crash either.
    with suppress(ImportError):
        if not _system_llvm_is_loaded():
            importlib.import_module("triton")
            return
        flags = sys.getdlopenflags()
        sys.setdlopenflags(flags | os.RTLD_DEEPBIND)  # triton then finds its own symbols first
        try:
            importlib.import_module("triton")
        finally:
            sys.setdlopenflags(flags)


def find_backend() -> str:
    """MUJOCO_GL if it is set, or else the first of EGL and OSMesa that draws a picture."""
    chosen = os.environ.get("MUJOCO_GL")
    usual = _HEADLESS if sys.platform == "linux" else ("glfw",)
    faults = []
    for backend in [chosen] if chosen else usual:
        if (fault := _probe(backend)) is None:
            return backend
        faults.append(f"{backend} ({fault})")
    remedy = "Unset MUJOCO_GL, or install its library. " if chosen else ""
    raise RunError(
        f"MuJoCo cannot render with {' or '.join(faults)}. "
        f"{remedy}On Debian or Ubuntu: apt-get install {GL_PACKAGES}"
    )


def _probe(backend: str) -> str | None:
    """Why the back end fails, if it does.

    In a child process, because a broken GL library crashes the one that loads it, and because
    PyOpenGL keeps to the first platform that it tries.
    """
    settings = os.environ | {"MUJOCO_GL": backend, "PYTHONPATH": os.pathsep.join(sys.path)}
    try:
        child = subprocess.run(
            [sys.executable, "-c", _PROBE],
            env=settings,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_PROBE_SECONDS,
        )
    except subprocess.TimeoutExpired:
        return f"no picture in {_PROBE_SECONDS} s"
    if child.returncode <= 0:
        return f"crashed with signal {-child.returncode}" if child.returncode else None
    errors = [line for line in child.stderr.splitlines() if "Error: " in line]
    return errors[0][:200] if errors else f"exit status {child.returncode}"


def _system_llvm_is_loaded() -> bool:
    return sys.platform == "linux" and b"libLLVM" in Path("/proc/self/maps").read_bytes()


@contextmanager
def _variables(**values: str) -> Iterator[None]:
    """Environment variables that last for the block alone."""
    before = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values:
            os.environ.pop(name, None)
        os.environ.update(before)
