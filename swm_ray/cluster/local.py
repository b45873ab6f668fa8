"""Starting a Ray that contacts nothing outside this machine."""

import atexit
import gc
import logging
import os
import secrets
import shutil
import signal
import site
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from swm_ray.cluster import ray_private
from swm_ray.errors import InputError

USER_HOME = "SWM_RAY_USER_HOME"
TOKEN_VARIABLES = ("RAY_AUTH_TOKEN", "RAY_AUTH_TOKEN_PATH")
# torch.distributed would ask the network's name server for the name of 127.0.0.1.
NO_NAME_SERVER = {"RES_OPTIONS": "attempts:0"}

_LONGEST_SOCKET = 107  # bytes of a Unix socket's path

_QUIET = {
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.1",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_ENABLE_AUTO_CONNECT": "0",  # a thread that outlives a stopped Ray would start a stock one
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0",
}
# Idle threads spin by default, on the cores that the working ones need when the machine is busy.
_PASSIVE = {
    "OMP_WAIT_POLICY": "PASSIVE",
    "OPENBLAS_THREAD_TIMEOUT": "4",  # a power of two, in cycles, and the least that it takes
}
_PRIVATE = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled:",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # binds to loopback, on Linux too
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",  # a process a fit, and nobody drains this node
}


def joins_cluster() -> bool:
    """`ray job submit` sets RAY_ADDRESS, and so can a user on a node of a cluster."""
    return os.environ.get("RAY_ADDRESS", "") not in ("", "local")


def is_private() -> bool:
    """Whether this process belongs to a Ray that `local_ray` started, as its driver or a worker."""
    return USER_HOME in os.environ


def usable_cpus() -> int:
    """Those that this process may run on. SLURM and taskset allow only some of a machine's."""
    allowed = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else ()
    return len(allowed) or os.cpu_count() or 1


def waiting_settings() -> dict[str, str]:
    """How idle threads wait: asleep, unless the user chose otherwise."""
    return {name: os.environ.get(name, value) for name, value in _PASSIVE.items()}


def wait_passively() -> None:
    """For the libraries that this process has yet to load, and for its children."""
    os.environ.update(waiting_settings())


def prepare_environment() -> None:
    """Ray reads some of these when it is imported, so this comes first."""
    wait_passively()
    for name, value in _QUIET.items():
        os.environ.setdefault(name, value)
    if not joins_cluster():
        os.environ.update(_PRIVATE)
        # A shell that is set up for a cluster may name its network's interface.
        loopback = "lo0" if os.uname().sysname == "Darwin" else "lo"
        os.environ.update(GLOO_SOCKET_IFNAME=loopback, NCCL_SOCKET_IFNAME=loopback)


def scratch_folder(below: str = "") -> str:
    """Where Ray keeps its files. Its sockets must fit there, under a subfolder like `below`."""
    folder = os.environ.get("RAY_TMPDIR") or os.environ.get("TMPDIR") or "/tmp"
    socket = Path(folder, below, f"ray/session_{'0' * 26}_{os.getpid()}/sockets/plasma_store")
    if (excess := len(bytes(socket)) - _LONGEST_SOCKET) > 0:
        raise InputError(
            f"{folder}: this path is {excess} characters too long for the sockets that Ray keeps "
            "there. Name a shorter folder, as with `export RAY_TMPDIR=/tmp`"
        )
    return folder


@contextmanager
def private_home() -> Iterator[Path]:
    """A HOME for a Ray head.

    Even with usage statistics off, a head asks the cloud providers' metadata services where it
    runs, unless it finds a cluster config in its HOME.
    """
    home = Path(tempfile.mkdtemp(prefix="swm-ray-"))
    (home / "ray_bootstrap_config.yaml").write_text("{}\n")
    try:
        yield home
    finally:
        shutil.rmtree(home, ignore_errors=True)


def enter_home(home: Path) -> str:
    """Set the variables that a private Ray's processes inherit. Returns the user's own HOME."""
    user_home = str(Path.home())
    os.environ.setdefault("PYTHONUSERBASE", site.getuserbase())
    if not {*TOKEN_VARIABLES} & os.environ.keys():
        os.environ["RAY_AUTH_TOKEN"] = secrets.token_hex(32)
    os.environ.update({USER_HOME: user_home, "HOME": str(home)})
    return user_home


def private_cpus() -> int:
    return min(usable_cpus(), ray_private.detected_cpus())


@contextmanager
def _stops_put_off() -> Iterator[None]:
    """A Ray that is stopped halfway through its start leaves processes behind for a minute."""
    asked: list[int] = []
    handlers = {
        number: signal.signal(number, lambda number, frame: asked.append(number))
        for number in (signal.SIGINT, signal.SIGTERM)
        if threading.current_thread() is threading.main_thread()
    }
    try:
        with ray_private.without_sigterm_handler():
            yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
    if asked:
        signal.raise_signal(asked[0])


@contextmanager
def local_ray() -> Iterator[None]:
    scratch_folder()
    prepare_environment()
    import ray

    ray_private.bind_to_loopback()
    with private_home() as home:
        user_home = enter_home(home)
        try:
            with _stops_put_off():
                ray.init(
                    address="local",
                    num_cpus=private_cpus(),
                    include_dashboard=False,
                    log_to_driver=False,
                    logging_level=logging.ERROR,
                )
            os.environ["HOME"] = user_home
            yield
        finally:
            os.environ["HOME"] = user_home
            os.environ.pop(USER_HOME, None)  # this process may join a real cluster next
            leave_ray()


def leave_ray() -> None:
    """`ray.shutdown()`, during which no thread starts a garbage collection.

    Ray ends the process if an object reference is freed halfway through, and any thread that
    allocates memory, such as MLflow's, could free those that Tune leaves in reference cycles.
    """
    import ray

    collects = gc.isenabled()
    gc.disable()
    try:
        ray.shutdown()
    finally:
        if collects:
            gc.enable()


def ensure_ray() -> None:
    """Where Ray would start a stock instance by itself, a private one lasts until the exit."""
    import ray

    started_by_hand = ray_private.address_of_hand_started_ray()
    if not (ray.is_initialized() or joins_cluster() or started_by_hand):
        stack = ExitStack()
        stack.enter_context(local_ray())
        atexit.register(stack.close)
