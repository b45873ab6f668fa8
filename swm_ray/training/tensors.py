"""Tensors as bundles: a safetensors file, with the facts about it in the manifest."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from swm_ray.buckets.path import AnyPath
from swm_ray.errors import InputError
from swm_ray.storage.bundle import open_member, read_bundle, write_bundle

_TENSORS = "tensors.safetensors"


def save_tensors(path: AnyPath, tensors: dict[str, Tensor], **facts: Any) -> None:
    with write_bundle(path) as draft:
        draft.facts.update(facts)
        save_file(on_cpu(tensors), draft.folder / _TENSORS)


def on_cpu(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Copies, because safetensors refuses weights that are tied."""
    plain = torch.contiguous_format
    return {k: v.detach().to("cpu", copy=True, memory_format=plain) for k, v in tensors.items()}


def load_tensors(path: AnyPath) -> tuple[dict[str, Tensor], dict[str, Any]]:
    facts = read_bundle(path)
    return open_member(path, _TENSORS, facts, load_file), facts


def save_model(path: AnyPath, model: nn.Module, **facts: Any) -> None:
    """A model's optional `stored_settings()` gives what it takes to build it again."""
    settings: dict[str, Any] = getattr(model, "stored_settings", dict)()
    save_tensors(path, model.state_dict(), settings=settings, **facts)


def load_weights(
    path: AnyPath, build: Callable[[dict[str, Any]], nn.Module], rename: Callable[[str], str] = str
) -> Any:
    """The frozen model that `build` makes from the bundle's stored settings."""
    tensors, facts = load_tensors(path)
    with torch.random.fork_rng(devices=[]):  # the caller's random stream stays where it was
        model = build(facts["settings"])
    try:
        model.load_state_dict({rename(key): value for key, value in tensors.items()})
    except RuntimeError as error:
        raise InputError(
            f"{path}: does not fit the code and settings that the run names now. Restore those "
            f"that it was trained with. {str(error).splitlines()[1].strip()[:300]}"
        ) from None
    return model.requires_grad_(False).eval()
