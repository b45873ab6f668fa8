"""A private cluster of several nodes on this machine, and jobs on it."""

import json
import os
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from swm_ray.cluster.local import USER_HOME, private_home

RAY = Path(sys.executable).with_name("ray")

_NODES = """
import json, sys
from ray.cluster_utils import Cluster
head = {"num_cpus": 0, "include_dashboard": True, "dashboard_port": int(sys.argv[1])}
any_port = {"dashboard_agent_listen_port": 0}  # another Ray on this machine may hold the usual one
cluster = Cluster(initialize_head=True, head_node_args=head | any_port)
# In a shared folder, each node would delete the job's files from under the others to unpack them.
nodes = [
    cluster.add_node(**size, **any_port, runtime_env_dir_name=f"jobs_of_node_{number}")
    for number, size in enumerate(json.loads(sys.argv[2]))
]
print("ready", flush=True)
for line in sys.stdin:
    (doomed,) = (node for node in nodes if node.node_id == line.strip())
    cluster.remove_node(doomed, allow_graceful=False)
cluster.shutdown()
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


class Nodes:
    def __init__(self, process, port, env):
        self._process, self._port, self._env = process, port, env

    def start_job(self, *words):
        command = [RAY, "job", "submit", f"--address=http://127.0.0.1:{self._port}", *words]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.Popen(list(map(str, command)), env=self._env, **pipes)

    def submit(self, *words):
        """The job's exit status and its log."""
        with self.start_job(*words) as job:
            log = job.communicate(timeout=1200)[0]
        return job.returncode, log

    def remove(self, node_id):
        print(node_id, file=self._process.stdin, flush=True)


@contextmanager
def nodes(*sizes):
    """A head without CPUs, and a worker node of each size."""
    port = free_port()
    with private_home() as home:
        env = os.environ | {"HOME": str(home), "RAY_TMPDIR": str(home), "RAY_AUTH_TOKEN": "test"}
        env["PATH"] = f"{RAY.parent}{os.pathsep}{env['PATH']}"
        env.pop(USER_HOME, None)  # of the tests' own Ray. Jobs would write in the developer's home
        command = [sys.executable, "-c", _NODES, str(port), json.dumps(sizes)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, env=env, **pipes) as process:
            assert "ready\n" in process.stdout
            yield Nodes(process, port, env)
