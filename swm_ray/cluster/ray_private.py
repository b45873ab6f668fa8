"""Every use of a name that Ray keeps private. A canary test watches each.

Nothing is imported from Ray before it is needed, since RLlib takes seconds.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal

from swm_ray.errors import RunError

# Keys of an AlgorithmConfig that it stores under another name.
_STORED_AS = {
    "model_config": "_model_config",
    "train_batch_size_per_learner": "_train_batch_size_per_learner",
}


@contextmanager
def without_sigterm_handler() -> Iterator[None]:
    """`ray.init` would replace ours."""
    from unittest.mock import patch

    with patch("ray._private.utils.set_sigterm_handler"):
        yield


def bind_to_loopback() -> None:
    """Ray reads the variable for this as it is imported, which a program may have done already."""
    from ray._private import ray_constants

    ray_constants.ENABLE_RAY_CLUSTER = False


def detected_cpus() -> int:
    """Ray's own count, which heeds a container's quota and not the process's affinity."""
    from ray._private.utils import get_num_cpus

    return max(1, int(get_num_cpus(override_docker_cpu_warning=True)))


def address_of_hand_started_ray() -> str | None:
    from ray._private import services

    return services.find_bootstrap_address(None)


def plain_trainer() -> Any:
    """Ray Train's trainer without a process group. The public name is that of its old API."""
    from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

    return DataParallelTrainer


def kuberay_autoscaling(name: str, namespace: str) -> dict[str, Any]:
    """A head may read its own RayCluster only where that has an autoscaler."""
    from ray.autoscaler._private.kuberay import autoscaling_config, node_provider

    try:
        cluster = node_provider.KubernetesHttpApiClient(namespace).get(f"rayclusters/{name}")
    except OSError as error:
        status = getattr(getattr(error, "response", None), "status_code", None)
        if isinstance(error, FileNotFoundError) or status in (401, 403, 404):
            return {}
        raise RunError(f"Kubernetes does not describe the RayCluster '{name}': {error}") from None
    scales = cluster["spec"].get("enableInTreeAutoscaling")
    return autoscaling_config._derive_autoscaling_config_from_ray_cr(cluster) if scales else {}


def why_no_start(error: Exception) -> Literal["no room", "lost"] | None:
    """If Ray Train's error is about starting a group of workers."""
    from ray.train.v2._internal import exceptions

    cause = getattr(error, "controller_failure", None)
    if isinstance(cause, exceptions.WorkerGroupStartupTimeoutError):
        return "no room"
    return "lost" if isinstance(cause, exceptions.WorkerGroupStartupFailedError) else None


def runner_actors(group: Any) -> list[Any]:
    """Of an EnvRunnerGroup, those that it takes for dead included."""
    return list(group._worker_manager.actors().values())


def wants_component(algorithm: Any, name: str, components: Any, not_components: Any) -> bool:
    return algorithm._check_component(name, components, not_components)


def given_setting(config: Any, name: str) -> Any:
    """What the user set, where the property of that name would add RLlib's own values."""
    return getattr(config, _STORED_AS.get(name, name))


class ConfigHooks:
    """Goes before AlgorithmConfig among a class's bases."""

    def module_settings(self) -> dict[str, Any]:
        """What the RLModule gets as its `model_config`."""
        raise NotImplementedError

    def stop_syncing_runners(self) -> None:
        self._dont_auto_sync_env_runner_states = True

    @property
    def _model_config_auto_includes(self) -> dict[str, Any]:
        return self.module_settings()


class LearnerHooks:
    """Goes before TorchLearner, for a learner that sums its own gradients over the workers."""

    _device: Any
    _weights_seq_no: int

    def choose_device(self, proposed: Any) -> Any:
        raise NotImplementedError

    def update_once(self, batch: dict[str, Any]) -> None:
        raise NotImplementedError

    @property
    def updates(self) -> int:
        """RLlib's count, which its checkpoints restore."""
        return self._weights_seq_no

    def forget_updates(self) -> None:
        """RLlib would keep the current weights when it is given an earlier checkpoint."""
        self._weights_seq_no = 0

    def _make_module(self) -> Any:
        self._device = self.choose_device(self._device)
        return super()._make_module()  # type: ignore[misc]

    def _update(self, batch: dict[str, Any]) -> tuple[Any, Any, Any]:
        self.update_once(batch)
        return {}, {}, {}  # a loss returned here would be logged, at the price of a host sync

    def _make_modules_ddp_if_necessary(self) -> None:
        pass
