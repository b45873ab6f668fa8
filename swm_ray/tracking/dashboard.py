"""MLflow's dashboard, as a child process on loopback."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
import webbrowser
from contextlib import suppress
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

from swm_ray.errors import InputError, RunError
from swm_ray.log import notice
from swm_ray.storage.locations import tracking_folder
from swm_ray.tracking.pages import page_of
from swm_ray.tracking.secrets import without_secrets
from swm_ray.tracking.tracker import (
    DATABASE,
    MLFLOW_ENVIRONMENT,
    TrackedRun,
    cause_of,
    open_client,
    tracking_uri,
)

_HOST = "127.0.0.1"


def serve(folder: Path, port: int, entry: TrackedRun | None, browse: bool) -> None:
    """Opens at the `entry`, and returns when the user interrupts it."""
    if (uri := os.environ.get("MLFLOW_TRACKING_URI", "")).startswith(("http:", "https:")):
        parts = urlsplit(uri)  # a browser asks for the password itself
        address = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}"
        _show(address + _page(uri, entry), browse)
        return
    near = (folder, folder.parent, tracking_folder(folder))
    home = next((place for place in near if (place / DATABASE).is_file()), None)
    if not (folder.is_dir() and home) and not os.environ.get("MLFLOW_TRACKING_URI"):
        raise InputError(
            f"{folder}: has no {DATABASE} in it or beside it. Name a run folder. For one that was "
            "moved, its `train` command logs it again without computing anything"
        )
    _require_free(port)
    command = [sys.executable, "-m", "mlflow", "server", "--workers", "1", "--host", _HOST]
    command += ["--port", str(port), "--no-serve-artifacts"]
    settings = {**MLFLOW_ENVIRONMENT, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", **os.environ}
    # Every user of the machine can read a command line, and the address may hold a password.
    settings["MLFLOW_BACKEND_STORE_URI"] = tracking_uri(home or folder)
    with tempfile.TemporaryFile() as log:
        server = subprocess.Popen(command, env=settings, stdout=log, stderr=log, process_group=0)
        previous = signal.signal(signal.SIGHUP, signal.default_int_handler)
        try:
            notice("Starting MLflow")
            while server.poll() is None and not _answers(port):
                time.sleep(0.3)
            if server.poll() is None:
                page = _page(settings["MLFLOW_BACKEND_STORE_URI"], entry)
                _show(f"http://{_HOST}:{port}{page}", browse)
                notice("Ctrl-C stops it")
            server.wait()
            log.seek(0)
            said = without_secrets(log.read().decode(errors="replace"))
            raise RunError(f"MLflow stopped:\n{said[-1000:]}")
        except KeyboardInterrupt:
            return
        finally:
            signal.signal(signal.SIGHUP, previous)
            with suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGTERM)
            server.wait()


def _page(uri: str, entry: TrackedRun | None) -> str:
    try:
        return page_of(open_client(uri), entry)
    except Exception as error:  # whatever a server, a proxy or a database raises
        raise RunError(f"MLflow cannot be read. {cause_of(error)}") from None


def _show(address: str, browse: bool) -> None:
    notice(f"MLflow is at {address}")
    if browse:
        webbrowser.open(address)


def _require_free(port: int) -> None:
    if not 0 < port < 2**16:
        raise InputError(f"--port: {port} is not between 1 and 65535")
    try:
        socket.create_server((_HOST, port)).close()
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise InputError(f"--port: cannot use {port}: {cause}. Choose another") from None


def _answers(port: int) -> bool:
    connection = HTTPConnection(_HOST, port, timeout=2)
    try:
        connection.request("GET", "/health")
        return connection.getresponse().status == 200
    except OSError:
        return False
    finally:
        connection.close()
