"""Workers that split a batch through `torch.distributed`."""

import importlib
import socket
from typing import Any

import torch
from torch import Tensor, distributed

from swm_ray.training.objective import Workers

_LOOPBACK = "127.0.0.1"


def keep_store_on_loopback() -> None:
    """Before a group forms. Its store would listen on every interface, whatever its address."""

    def store(host_name: str, port: int, is_master: bool, **options: Any) -> Any:
        if is_master and host_name == _LOOPBACK:
            options["master_listen_fd"] = socket.create_server((host_name, port)).detach()
        return distributed.TCPStore(host_name, port, is_master=is_master, **options)

    # Ray Train and RLlib form the group themselves, and take no store.
    vars(importlib.import_module("torch.distributed.rendezvous"))["TCPStore"] = store


class _Sum(torch.autograd.Function):
    """Every worker uses the sum, so each part's gradient is the sum of all of theirs."""

    @staticmethod
    def forward(context: Any, part: Tensor) -> Tensor:
        total = part.clone(memory_format=torch.contiguous_format)
        distributed.all_reduce(total)
        return total

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        return _Sum.forward(context, gradient)


class ProcessGroup(Workers):
    """The workers of `torch.distributed`."""

    def __init__(self) -> None:
        self.rank, self.count = distributed.get_rank(), distributed.get_world_size()

    def total(self, part: Tensor) -> Tensor:
        return _Sum.apply(part)
