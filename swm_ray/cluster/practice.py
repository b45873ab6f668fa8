"""A private Ray that takes jobs, as a real cluster does."""

import os
import socket
import subprocess
import sys
from collections.abc import Callable
from tempfile import TemporaryDirectory

from swm_ray.cluster import local
from swm_ray.errors import RunError

_READY = "Ray runtime started"
_ANY_PORT = "127.0.0.1", 0


def serve_jobs(announce: Callable[[dict[str, str]], None]) -> None:
    """Until interrupted. `announce` gets the variables with which `ray job submit` finds it."""
    os.environ.pop("RAY_ADDRESS", None)
    local.prepare_environment()
    with socket.create_server(_ANY_PORT) as jobs, socket.create_server(_ANY_PORT) as clients:
        port, client_port = jobs.getsockname()[1], clients.getsockname()[1]
    command = [sys.executable, "-u", "-m", "ray.scripts.scripts", "start", "--head", "--block"]
    command += [f"--num-cpus={local.private_cpus()}", f"--dashboard-port={port}"]
    # Another Ray on this machine may hold the usual ports.
    command += ["--port=0", "--dashboard-agent-listen-port=0"]
    command += [f"--ray-client-server-port={client_port}"]
    # In a folder of its own, since any Ray that shares its folder would join it.
    scratch = local.scratch_folder(below="tmp12345678")
    with local.private_home() as home, TemporaryDirectory(dir=scratch) as files:
        local.enter_home(home)
        client = {name: os.environ[name] for name in local.TOKEN_VARIABLES if name in os.environ}
        with subprocess.Popen(
            command,
            env=os.environ | {"RAY_TMPDIR": files},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        ) as head:
            said = []
            try:
                for line in head.stdout or ():
                    said.append(line)
                    if _READY in line:
                        announce({"RAY_ADDRESS": f"http://127.0.0.1:{port}"} | client)
            finally:
                head.terminate()
                head.communicate()
    raise RunError(f"Ray stopped. Its last lines were:\n{''.join(said[-12:])}")
