"""Hosts in namespaces of their own, joined by a bridge with no way out, and an S3 server on it.

Each host sees a private folder at one and the same path, and keeps its HOME and /tmp there.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

from commands import descendants, wait_for

BIN = Path(sys.executable).parent
WEED = Path(sys.prefix, "seaweedfs/bin/weed")
BRIDGE = "10.77.0.1"
STORAGE = {
    "AWS_ENDPOINT_URL": f"http://{BRIDGE}:8333",
    "AWS_ACCESS_KEY_ID": "hosts-key-id",
    "AWS_SECRET_ACCESS_KEY": "hosts-secret",
}
_FAKE = "ray.autoscaler._private.fake_multi_node.node_provider.FakeMultiNodeProvider"
_HEAD_ID = "RAY_CLOUD_INSTANCE_ID", "RAY_OVERRIDE_NODE_ID_FOR_TESTING"
# Its /proc shows its own processes alone, and all of them end with the first.
_UNSHARE = [
    "unshare",
    "--net",
    "--mount",
    "--uts",
    "--pid",
    "--fork",
    "--kill-child",
    "--mount-proc",
]


class Host:
    def __init__(self, base, name):
        self.name, self.disk, self.home = name, base / name, base / "own"
        self.disk.mkdir()
        (self.disk / "ray_bootstrap_config.yaml").write_text("{}\n")
        script = f"mount --bind {self.disk} {self.home} && hostname {name} && ip link set lo up"
        self._first = subprocess.Popen(
            [*_UNSHARE, "sh", "-ec", f"{script}; echo up; while :; do sleep 1000 & wait; done"],
            stdout=subprocess.PIPE,
        )
        assert self._first.stdout.readline() == b"up\n"
        self.id = descendants(self._first.pid)[0].id
        homes = dict.fromkeys(("HOME", "TMPDIR", "RAY_TMPDIR"), str(self.home))
        self.env = os.environ | STORAGE | homes | {"PATH": f"{BIN}:{os.environ['PATH']}"}
        self.env |= {"RAY_AUTH_TOKEN": "test", "GLOO_SOCKET_IFNAME": "eth0"}
        for variable in list(self.env):
            if variable.startswith(("XDG_", "SWM_RAY_", "RAY_ENABLE_WINDOWS")):
                del self.env[variable]

    def start(self, *command, **options):
        inside = ["nsenter", f"-t{self.id}", "-n", "-m", "-u", "-p", f"--wdns={self.home}"]
        options = {"stderr": subprocess.STDOUT, "text": True} | options
        return subprocess.Popen([*inside, *map(str, command)], env=self.env, **options)

    def run(self, *command, **options):
        with tempfile.TemporaryFile("w+") as log:
            status = self.start(*command, stdout=log, **options).wait()
            log.seek(0)
            said = log.read()
        assert status == 0, said
        return said

    def runs(self, title):
        return any(process.name == title[:15] for process in descendants(self.id))

    def kill(self):
        self._first.kill()
        self._first.wait()
        self._first.stdout.close()


class Job:
    def __init__(self, head, words):
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        submit = [
            "ray",
            "job",
            "submit",
            "--address=http://127.0.0.1:8265",
            "--",
            "python",
            "-m",
            "swm_ray",
        ]
        head.env["PYTHONUNBUFFERED"] = "1"
        self.process = head.start(*submit, *words, stdout=self._log)

    @property
    def log(self):
        return os.pread(self._log.fileno(), 2**24, 0).decode(errors="replace")

    def until(self, condition):
        def holds():
            assert self.process.poll() is None, self.log
            return condition in self.log if isinstance(condition, str) else condition()

        return wait_for(holds, pause=0.5)

    def end(self):
        assert self.process.wait(1800) == 0, self.log
        return self.log


class Network:
    def __init__(self, base, stack):
        self._base, self._stack, self._count = base, stack, 1
        self.switch = self._host("switch")
        for step in (
            "link add hub type bridge",
            f"addr add {BRIDGE}/24 dev hub",
            "link set hub up",
        ):
            self.switch.run("ip", *step.split())
        keys = {"accessKey": STORAGE["AWS_ACCESS_KEY_ID"], "secretKey": "hosts-secret"}
        user = {"name": "test", "credentials": [keys], "actions": ["Admin"]}
        (self.switch.disk / "s3.json").write_text(json.dumps({"identities": [user]}))
        self.start_s3()
        shell = f"echo s3.bucket.create -name runs | {WEED} shell -master {BRIDGE}:9333"
        assert "created bucket" in self.switch.run("sh", "-c", shell)

    def start_s3(self):
        flags = f"-dir=. -ip={BRIDGE} -s3 -s3.config=s3.json -s3.port.iceberg=0 -volume.max=64"
        flags += " -master.telemetry=false -master.volumeSizeLimitMB=1024"
        flags += " -filer.localSocket=filer.sock -s3.localSocket=s3.sock"
        self._s3 = self.switch.start(WEED, "server", *flags.split(), stdout=subprocess.DEVNULL)
        knock = f"until (exec 3<>/dev/tcp/{BRIDGE}/8333) 2>/dev/null; do sleep 0.3; done"
        self.switch.run("timeout", 120, "bash", "-c", knock)

    def stop_s3(self):
        for process in descendants(self._s3.pid):
            process.send(signal.SIGKILL)
        self._s3.wait()

    def start_ray(self, workers=2):
        """On new hosts, with empty disks. The head has no CPU, and each worker one."""
        self.head, *self.workers = (self._plugged() for _ in range(workers + 1))
        memory = f"--object-store-memory={2 * 10**8}"
        for host in (self.head, *self.workers):
            role = ["--head", "--num-cpus=0"]
            if host is not self.head:
                role = [f"--address={self.head.address}:6379", "--num-cpus=1"]
            host.run("ray", "start", *role, memory, f"--node-ip-address={host.address}")

    def start_autoscaler(self, most):
        self.head, first = self._plugged(), "f" * 51 + "0" * 5
        worker = {"CPU": 1, "object_store_memory": 2 * 10**8}
        kinds = {
            "ray.head.default": {"resources": {"CPU": 0}, "node_config": {}, "max_workers": 0},
            "worker": {"resources": worker, "node_config": {}, "max_workers": most},
        }
        # Ray's wheel lacks a file that the type `fake_multinode` reads.
        provider = {
            "type": "external",
            "module": _FAKE,
            "head_node_id": first,
            "launch_multiple": True,
        }
        provider |= dict.fromkeys(("disable_node_updaters", "disable_launch_config_check"), True)
        provider |= {"use_node_id_as_ip": True, "gcs_address": f"{self.head.address}:6379"}
        config = {"cluster_name": "test", "max_workers": most, "provider": provider, "auth": {}}
        config |= {"available_node_types": kinds, "head_node_type": "ray.head.default"}
        config |= {"idle_timeout_minutes": 5, "upscaling_speed": 1, "file_mounts": {}}
        for step in ("initialization", "setup", "head_setup", "worker_setup"):
            config[f"{step}_commands"] = []
        config |= {"head_start_ray_commands": [], "worker_start_ray_commands": []}
        config["cluster_synced_files"] = []
        (self.head.disk / "scaling.yaml").write_text(json.dumps(config))
        self.head.env |= {"RAY_FAKE_CLUSTER": "1", "RAY_enable_autoscaler_v2": "1"}
        names = (f"{name}={first}" for name in _HEAD_ID)
        flags = f"--head --num-cpus=0 --node-ip-address={self.head.address}"
        flags += f" --autoscaling-config=~/scaling.yaml --object-store-memory={2 * 10**8}"
        self.head.run("env", *names, "ray", "start", *flags.split())

    def submit(self, *words):
        return Job(self.head, words)

    def cut_off(self, host):
        self.switch.run("ip", "link", "set", host.name, "down")

    def ask(self, expression):
        """What Python makes of it on the switch, where `runs` is the bucket."""
        program = "import json; from swm_ray.buckets.path import as_path; "
        program += f"runs = as_path('s3://runs'); print(json.dumps({expression}))"
        return json.loads(self.switch.run("python", "-c", program).splitlines()[-1])

    def _host(self, name):
        self._stack.callback((host := Host(self._base, name)).kill)
        return host

    def _plugged(self):
        self._count += 1
        host = self._host(f"host{self._count}")
        host.address = f"10.77.0.{self._count}"
        cable = f"link add {host.name} netns {self.switch.id} type veth peer eth0 netns {host.id}"
        subprocess.run(["ip", *cable.split()], check=True)
        self.switch.run("ip", "link", "set", host.name, "master", "hub", "up")
        host.run("ip", "addr", "add", f"{host.address}/24", "dev", "eth0")
        host.run("ip", "link", "set", "eth0", "up")
        return host


@contextmanager
def network():
    assert WEED.exists(), "`make test-slow` installs SeaweedFS"
    base = Path(tempfile.mkdtemp(prefix="h", dir="/tmp"))  # Ray's sockets need a short path
    (base / "own").mkdir()
    with ExitStack() as stack:
        stack.callback(shutil.rmtree, base, ignore_errors=True)
        yield Network(base, stack)
