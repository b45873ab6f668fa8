"""An MLflow server on loopback, and what a database holds."""

import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from urllib.request import urlopen

from clusters import free_port

from swm_ray.tracking.tracker import MLFLOW_ENVIRONMENT, open_client


@contextmanager
def mlflow_server(home):
    """Its address, and its process group."""
    port = free_port()
    command = [sys.executable, "-m", "mlflow", "server", "--workers", "1", "--port", str(port)]
    command += ["--host", "127.0.0.1", "--backend-store-uri", f"sqlite:///{home}/server.db"]
    env = os.environ | MLFLOW_ENVIRONMENT | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    with subprocess.Popen(command, cwd=home, env=env, process_group=0) as server:
        try:
            while not _answers(f"http://127.0.0.1:{port}/health"):
                assert server.poll() is None
                time.sleep(0.3)
            yield f"http://127.0.0.1:{port}", server.pid
        finally:
            with suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGKILL)


def tracked_runs(uri):
    client = open_client(uri)
    experiment = client.get_experiment_by_name("swm_ray")
    return client.search_runs([experiment.experiment_id]) if experiment else []


def _answers(address):
    try:
        return urlopen(address, timeout=2).status == 200
    except OSError:
        return False
