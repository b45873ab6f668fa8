"""Each fast path against its plain twin, in values and in gradients."""

import platform
import subprocess
import sys
from collections import Counter

import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode
from toy_dreamer import random_sequences, tiny_dreamer

from swm_ray.dreamer import atc, convolutions, products, winograd
from swm_ray.dreamer.convolutions import Pixelwise
from swm_ray.dreamer.distributions import Categorical
from swm_ray.dreamer.inputs import DreamerStep
from swm_ray.dreamer.products import Linear, Parts, join, looping, one_hot
from swm_ray.training.objective import Workers


class Operators(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.counts = Counter()

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        self.counts[operator.overloadpacket.__name__] += 1
        return operator(*args, **kwargs or {})


def assert_twins(fast, plain, inputs, **tolerances):
    assert_close(fast, plain, **tolerances)
    upstream = torch.randn_like(plain)
    assert_close(*(torch.autograd.grad(y, inputs, upstream) for y in (fast, plain)), **tolerances)


def lower_thresholds(monkeypatch):
    for name in ("CLASSES", "WEIGHTS"):
        monkeypatch.setattr(products, f"FEWEST_{name}", 1)
    monkeypatch.setattr(products, "FEWEST_ROWS", 4)  # above the batch, as in a real time loop
    for name in ("CHANNELS", "TILES"):
        monkeypatch.setattr(convolutions, f"FEWEST_{name}", 1)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize("dense_first", [True, False])
def test_gathering_equals_the_product_with_one_hots(dense_first, bias):
    layer, dense = Linear(5 + 3 * 16, 7, bias), torch.randn(2, 64, 5, requires_grad=True)
    # No row picks the last class, whose column must get no gradient.
    latent = torch.eye(16)[torch.randint(15, (2, 64, 3))].flatten(-2).requires_grad_()
    order = 1 if dense_first else -1
    parts = join(*(dense, one_hot(latent, 16))[::order])
    assert isinstance(parts, Parts)
    plain = functional.linear(torch.cat((dense, latent)[::order], -1), layer.weight, layer.bias)
    assert_twins(layer(parts), plain, [dense, latent, *layer.parameters()])


def test_a_diverged_latent_gives_a_loss_that_is_not_finite(monkeypatch):
    lower_thresholds(monkeypatch)
    model = tiny_dreamer()
    with torch.no_grad():
        next(model.world.encoder.parameters()).fill_(torch.nan)
    batch = random_sequences(model)
    assert model(batch, Workers(), len(batch.first)).value.isnan()


def test_one_product_after_a_loop_equals_one_a_step():
    layer, start = Linear(64, 64), torch.randn(3, 64, requires_grad=True)

    def unrolled():
        states = [start]
        for _ in range(5):
            states.append(layer(states[-1]).tanh())
        return torch.stack(states)

    with looping([layer], steps=5, rows=3):
        fast = unrolled()
    with Operators() as seen:
        torch.autograd.grad(fast.sum(), [start, layer.weight], retain_graph=True)
    assert seen.counts["mm"] == 5 + 1
    assert_twins(fast, unrolled(), [start, *layer.parameters()])


@pytest.mark.parametrize("transposed", [True, False])
@pytest.mark.parametrize("shape", [(3, 4, 4), (2, 8, 12), (19, 16, 16)])
def test_winograd_equals_torchs_convolution(shape, transposed):
    count, height, width = shape
    sides = (height, width, 5) if transposed else (2 * height, 2 * width, 3)
    images = torch.randn(count, *sides, dtype=torch.float64, requires_grad=True)
    weight = torch.randn(5, 3, 4, 4, dtype=torch.float64, requires_grad=True)
    convolve = functional.conv_transpose2d if transposed else functional.conv2d
    plain = convolve(images.permute(0, 3, 1, 2), weight, None, 2, 1).permute(0, 2, 3, 1)
    assert_twins(winograd.convolve(images, weight, transposed), plain, [images, weight])


@pytest.mark.parametrize(
    ("layer", "shape", "path"),
    [
        (lambda: nn.Conv2d(32, 64, 4, 2, 1, bias=False), (8, 32, 32, 32), "_Convolution"),
        (lambda: nn.ConvTranspose2d(64, 32, 4, 2, 1, bias=False), (8, 16, 16, 64), "_Convolution"),
        (lambda: nn.ConvTranspose2d(8, 3, 4, 2, 1), (2, 5, 7, 8), "_SubPixel"),
        (lambda: nn.ConvTranspose2d(8, 1, 4, 2, 1), (1, 4, 4, 8), "_SubPixel"),
        (lambda: nn.Conv2d(32, 64, 4, 2, 1, bias=False), (8, 36, 32, 32), "Permute"),
        (lambda: nn.ConvTranspose2d(8, 3, 4, 2, 1, (1, 0)), (2, 4, 4, 8), "Permute"),
    ],
)
def test_each_size_takes_its_form_of_convolution_and_agrees_in_float32(layer, shape, path):
    layer, images = layer(), torch.randn(shape, requires_grad=True)
    fast = Pixelwise(layer)(images)
    assert fast.grad_fn.name().startswith(path)
    plain = layer(images.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
    inputs, upstream = [images, *layer.parameters()], torch.randn_like(plain)
    ours, torchs = ((y, *torch.autograd.grad(y, inputs, upstream)) for y in (fast, plain))
    for found, expected in zip(ours, torchs, strict=True):
        assert (found - expected).norm() < 1e-5 * expected.norm()


def test_a_draw_takes_the_first_class_whose_running_total_passes_it():
    probabilities = torch.rand(500, 6).softmax(dim=-1) * 0.9  # as if the total had rounded down
    found = Categorical(probabilities).sample(torch.Generator().manual_seed(1))
    draw = torch.rand(500, 1, generator=torch.Generator().manual_seed(1))
    assert_close(found.argmax(dim=-1), (probabilities.cumsum(dim=-1)[:, :-1] <= draw).sum(dim=-1))


@pytest.mark.parametrize(("share", "encoded"), [(0.5, range(1, 9)), (1e-9, [0])])
def test_atc_encodes_only_the_anchors_that_moved(share, encoded, monkeypatch):
    model, frames = tiny_dreamer({"atc.shift_share": share}, vector=2), []
    batch, encoder = random_sequences(model), model.world.encoder

    def loss():
        torch.manual_seed(1)
        return model.atc(
            model, DreamerStep(batch, encoder(batch.observations), None, Workers(), 3)
        )[0]

    encoder.image.register_forward_hook(lambda *call: frames.append(len(call[2])))
    fast = loss()
    assert sum(frames[1:]) in encoded
    monkeypatch.setattr(atc, "is_exact_cpu", lambda _: False)
    assert_twins(fast, loss(), [*encoder.parameters()], rtol=1e-4, atol=1e-5)
    assert frames[-1] == 9


@pytest.mark.parametrize("discrete", [True, False])
def test_the_whole_objective_equals_its_plain_form(discrete, monkeypatch):
    model = tiny_dreamer({"model.free_bits": 0}, vector=2, discrete=discrete)
    for head in (model.world.reward, model.behaviour.critic):
        nn.init.normal_(head[-1].weight, std=0.3)
    batch = random_sequences(model)
    weights = {name: weight for name, weight in model.named_parameters() if weight.requires_grad}

    def objective():
        torch.manual_seed(1)
        model.behaviour.return_scale.range.zero_()
        loss = model(batch, Workers(), len(batch.first))
        return loss.metrics, torch.autograd.grad(loss.value, [*weights.values()]), kinds(loss.value)

    def kinds(value):
        nodes, found = [value.grad_fn], set()
        while nodes:
            found.add(node := nodes.pop())
            nodes += {before for before, _ in node.next_functions if before} - found
        return {node.name().removesuffix("Backward") for node in found if node.name()[0] == "_"}

    lower_thresholds(monkeypatch)
    fast = objective()
    for module in (products, convolutions):
        monkeypatch.setattr(module, "is_exact_cpu", lambda _: False)
    plain = objective()
    assert (fast[2], plain[2]) == ({"_Gather", "_Collect", "_Convolution", "_SubPixel"}, set())
    assert_close(fast[0], plain[0], rtol=1e-4, atol=1e-5)
    for name, found, expected in zip(weights, fast[1], plain[1], strict=True):
        assert (found - expected).norm() < 1e-3 * expected.norm(), name


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="the options are glibc's")
def test_freed_memory_is_used_again_without_page_faults():
    script = """
import resource
from swm_ray.training.allocator import keep_freed_memory

def faults():
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    b"x" * 2**26
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before

stock = [faults(), faults()][1]
keep_freed_memory()
print(stock, [faults(), faults()][1])
"""
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True)
    stock, kept = map(int, ended.stdout.split())
    assert 10 * kept < stock
