"""Ray Train's process group, which on one machine stays on loopback."""

from typing import Any

from ray.train.torch import TorchConfig

from swm_ray.cluster.process_group import keep_store_on_loopback


class _Backend(TorchConfig().backend_cls):  # type: ignore[misc]
    def on_start(self, worker_group: Any, backend_config: TorchConfig) -> None:
        worker_group.execute(keep_store_on_loopback)
        super().on_start(worker_group, backend_config)


class GroupConfig(TorchConfig):  # type: ignore[misc]
    @property
    def backend_cls(self) -> type:
        return _Backend
