"""The GPU's way of updating, as far as a CPU can run it."""

import copy
from contextlib import contextmanager, nullcontext

import pytest
import torch
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only
from toy_dreamer import BATCH, CPU_ADDS, LENGTH, random_sequences, tiny_dreamer

from swm_ray.dreamer.compiling import Compiled
from swm_ray.dreamer.graphs import WARM_UPS
from swm_ray.dreamer.optimisers import Optimisers
from swm_ray.dreamer.settings import DreamerRuntimeConfig
from swm_ray.dreamer.update import Update
from swm_ray.training.objective import Workers


class Tape(TorchDispatchMode):
    """Like a CUDA graph, it replays operators on the tensors of the capture, and runs no Python."""

    def __init__(self):
        super().__init__()
        self.calls, self.overwritten = [], []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        if operator.is_view or torch.Tag.inplace_view in operator.tags:
            return operator(*args, **kwargs or {})
        for declared, given in zip(operator._schema.arguments, args, strict=False):
            if declared.alias_info and declared.alias_info.is_write:
                self.overwritten += [(tensor.data, tensor.clone()) for tensor in tree_leaves(given)]
        result = operator(*args, **kwargs or {})
        if operator.namespace == "aten":
            call = (operator, args, kwargs or {}, result)
            self.calls.append(tree_map_only(torch.Tensor, lambda tensor: tensor.data, call))
        return result

    def replay(self):
        for operator, args, kwargs, result in self.calls:
            fresh = tree_leaves(operator(*args, **kwargs))
            for old, new in zip(tree_leaves(result), fresh, strict=True):
                if isinstance(old, torch.Tensor):
                    old.copy_(new)


@contextmanager
def capturing(tape, stream):
    """A capture leaves the weights and the random stream as they were."""
    with torch.random.fork_rng(devices=[]), tape:
        yield
    for tensor, before in reversed(tape.overwritten):
        tensor.copy_(before)


def updater(model):
    def objective(batch):
        return model(batch, Workers(), BATCH)

    return Update(objective, Optimisers(model), Workers(), DreamerRuntimeConfig())


@pytest.mark.parametrize("discrete", [True, False])
def test_replaying_one_captured_update_equals_running_each(discrete, monkeypatch):
    fakes = {"CUDAGraph": Tape, "graph": capturing, "stream": nullcontext}
    for name, fake in (fakes | {"Stream": object, "synchronize": object}).items():
        monkeypatch.setattr(torch.cuda, name, fake)
    model = tiny_dreamer(CPU_ADDS, discrete=discrete)
    twin, python_calls = copy.deepcopy(model), []
    model.register_forward_hook(lambda *_: python_calls.append(1))
    found = []
    numbers = torch.arange(BATCH * LENGTH).view(BATCH, LENGTH)
    batches = [random_sequences(model)._replace(number=numbers + n) for n in range(WARM_UPS + 3)]
    graphed = updater(model)
    graphed._graphed = True  # as on a GPU
    for step in (graphed, updater(twin)):
        found.append([])
        for _ in range(2):  # the second time after a restore, which replaces Adam's tensors
            for optimiser in step._optimisers.named.values():
                optimiser.load_state_dict(copy.deepcopy(optimiser.state_dict()))
            step.restart()
            for seed, batch in enumerate(batches):
                torch.manual_seed(seed)
                found[-1].append(step(batch))
    assert len(python_calls) == 2 * (WARM_UPS + 1)
    assert_close(*found)
    assert_close(model.state_dict(), twin.state_dict())


def test_a_loaded_optimiser_keeps_this_devices_settings():
    optimisers = Optimisers(tiny_dreamer())
    state = optimisers.named["actor"].state_dict()
    state["param_groups"][0]["capturable"] = True  # as a GPU saves it
    optimisers.named["actor"].load_state_dict(state)
    optimisers.reset_settings()
    assert not optimisers.named["actor"].param_groups[0]["capturable"]


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_the_compiled_objective_equals_the_plain_one(backend):
    torch.compiler.reset()
    model = tiny_dreamer({"model.free_bits": 0}, discrete=False)
    for head in (model.world.reward, model.behaviour.critic):
        torch.nn.init.normal_(head[-1].weight, std=0.3)
    batch, found = random_sequences(model), []
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    for context in (Compiled(model, backend).in_place, nullcontext):
        torch.manual_seed(1)
        model.behaviour.return_scale.range.zero_()
        with torch._inductor.config.patch(fallback_random=True), context():
            assert ("filter" in vars(model.world.rssm)) is (context is not nullcontext)
            loss = model(batch, Workers(), BATCH)
            found.append((loss.metrics, torch.autograd.grad(loss.value, weights)))
    assert_close(*found, rtol=1e-3, atol=1e-3)


def test_without_a_compiler_the_update_runs_uncompiled_and_says_so(capsys):
    def no_compiler(graph, inputs):
        raise FileNotFoundError("no g++")

    model = tiny_dreamer()
    with Compiled(model, no_compiler).in_place():
        assert updater(model)(random_sequences(model))["world_model_loss"].isfinite()
    warning = capsys.readouterr().err
    assert "updates run uncompiled" in warning
    assert "no g++" in warning
