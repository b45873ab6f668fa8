"""`doctor`: each part that a run depends on is tried for real."""

from collections.abc import Callable
from typing import NamedTuple

from swm_ray.cluster.connect import connect, described
from swm_ray.cluster.local import joins_cluster, usable_cpus
from swm_ray.config.common import RuntimeConfig
from swm_ray.envs.headless import find_backend
from swm_ray.log import counted
from swm_ray.swm.backbone_settings import BackboneConfig
from swm_ray.swm.backbone_source import find_weights


class CheckResult(NamedTuple):
    ok: bool
    detail: str


def diagnose() -> dict[str, CheckResult]:
    checks = (_devices, _renderer, _weights, _roms, _cluster)
    return {check.__name__.lstrip("_"): _attempt(check) for check in checks}


def _attempt(check: Callable[[], str]) -> CheckResult:
    try:
        return CheckResult(True, check())
    except Exception as error:  # a broken part must not hide the findings on the others
        return CheckResult(False, " ".join(str(error).split()) or repr(error))


def _devices() -> str:
    import torch

    gpus = [torch.cuda.get_device_name(index) for index in range(torch.cuda.device_count())]
    cpus = counted(usable_cpus(), "CPU")
    return f"{cpus}, {', '.join(gpus) or 'no GPU'}; torch {torch.__version__}"


def _renderer() -> str:
    return f"MuJoCo renders with {find_backend()}"


def _weights() -> str:
    config = BackboneConfig()
    return f"{config.weights} is at {find_weights(config)}"


def _roms() -> str:
    from ale_py import ALEInterface, LoggerMode, roms

    ALEInterface.setLoggerMode(LoggerMode.Error)
    ALEInterface().loadROM(str(roms.get_rom_path("breakout")))
    return f"{len(roms.get_all_rom_ids())} Atari games; Breakout loads"


def _cluster() -> str:
    with connect(RuntimeConfig()) as resources:
        import ray

        ray.get(ray.remote(lambda: None).options(num_cpus=0).remote(), timeout=120)
    where = "the cluster at RAY_ADDRESS" if joins_cluster() else "a private Ray on this machine"
    return f"{where} ran a task; {described([node for node in resources.nodes if node.live])}"
