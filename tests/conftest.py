import os
import tempfile
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import settings
from toy_s3 import ToyS3

from swm_ray.buckets.path import as_path
from swm_ray.cli.main import main
from swm_ray.cluster.local import local_ray, prepare_environment

# No test may reach a cluster or a tracking server that the developer's shell names.
for name in list(os.environ):
    if name in ("RAY_ADDRESS", "MLFLOW_TRACKING_URI") or name.startswith(("AWS_", "SWM_RAY_RUNS")):
        del os.environ[name]
# Nor may one reach a cloud: every bucket is on this server.
_S3 = ToyS3()
os.environ.update(_S3.environment(), STORAGE_EMULATOR_HOST="http://127.0.0.1:9")
# Hundreds of processes start, and each would compile the package anew.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
# Workers import the toy environments, and this checkout's package.
os.environ["PYTHONPATH"] = os.pathsep.join(map(str, Path(__file__).parents[:2]))
# What the product remembers for a user stays out of the developer's home.
_STATE = tempfile.TemporaryDirectory(prefix="swm_ray-state-")
os.environ["XDG_STATE_HOME"] = _STATE.name
os.environ["SWM_RAY_NODE_CACHE"] = f"{_STATE.name}/node"
os.environ["BROWSER"] = "true"  # the program that does nothing
prepare_environment()

settings.register_profile("seeded", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("seeded")


class Ending(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capsys):
    def run(*words):
        capsys.readouterr()
        status = main([str(word) for word in words])
        return Ending(status, *capsys.readouterr())

    return run


@pytest.fixture
def s3():
    _S3.requests.clear()
    yield _S3
    _S3.fault = lambda method, key: None


@pytest.fixture
def bucket(s3):
    """An empty one."""
    return as_path(s3.new_bucket())


@pytest.fixture(scope="session")
def cluster():
    with local_ray():
        yield


@pytest.fixture(scope="session")
def smoke_run(cluster, tmp_path_factory):
    """A finished run that tests read or copy, and never change."""
    run = tmp_path_factory.mktemp("my runs") / "smoke <&>"
    assert main(["train", "swm", "--preset", "smoke", "--out", str(run)]) == 0
    return run
