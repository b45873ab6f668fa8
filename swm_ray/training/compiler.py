"""Whether `torch.compile` works on this node. Both methods train uncompiled where it does not."""

from collections.abc import Callable
from typing import Any

import torch

from swm_ray.log import notice

Backend = str | Callable[..., Any]


def compiler_works(device: torch.device, backend: Backend = "inductor") -> bool:
    try:
        torch.compile(lambda x: x.sin() + 1, backend=backend)(torch.zeros(8, device=device))
    except RuntimeError as error:
        cause = " ".join(str(error).strip().split("\n\n")[0].split())
        notice(
            f"warning: torch.compile does not work here, so updates run uncompiled ({cause}). "
            "Install a C++ compiler and triton, or set runtime.compile=false"
        )
        return False
    return True
