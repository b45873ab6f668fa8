"""Each fast path against its plain twin, in values and in gradients."""

import platform
import subprocess
import sys

import pytest
import torch
from torch import nn
from torch.testing import assert_close
from toy_dreamer import random_sequences, tiny_dreamer

from swm_ray.dreamer import convolutions
from swm_ray.dreamer.convolutions import Pixelwise
from swm_ray.dreamer.distributions import Categorical
from swm_ray.dreamer.inputs import DreamerStep
from swm_ray.training.objective import Workers


def assert_twins(fast, plain, inputs, **tolerances):
    assert_close(fast, plain, **tolerances)
    upstream = torch.randn_like(plain)
    assert_close(*(torch.autograd.grad(y, inputs, upstream) for y in (fast, plain)), **tolerances)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_a_diverged_latent_gives_a_loss_that_is_not_finite():
    model = tiny_dreamer()
    with torch.no_grad():
        next(model.world.encoder.parameters()).fill_(torch.nan)
    batch = random_sequences(model)
    assert model(batch, Workers(), len(batch.first)).value.isnan()


@pytest.mark.parametrize(
    ("layer", "shape", "path"),
    [
        (lambda: nn.Conv2d(8, 16, 4, 2, 1, bias=False), (8, 12, 6, 8), "_Adjoints"),
        (lambda: nn.ConvTranspose2d(16, 8, 4, 2, 1, bias=False), (8, 4, 4, 16), "_Adjoints"),
        (lambda: nn.ConvTranspose2d(8, 3, 4, 2, 1), (8, 5, 7, 8), "_Adjoints"),
        (lambda: nn.ConvTranspose2d(8, 1, 4, 2, 1), (9, 4, 4, 8), "_Adjoints"),
        (lambda: nn.Conv2d(32, 64, 4, 2, 1, bias=False), (8, 8, 8, 32), "Permute"),
        (lambda: nn.Conv2d(8, 16, 4, 2, 1, bias=False), (8, 9, 8, 8), "Permute"),
        (lambda: nn.ConvTranspose2d(8, 3, 4, 2, 1, (1, 0)), (8, 4, 4, 8), "Permute"),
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
    monkeypatch.setattr(torch.Tensor, "is_cpu", False)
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

    fast = objective()
    monkeypatch.setattr(convolutions, "suits_cpu_kernels", lambda _: False)
    plain = objective()
    assert (fast[2], plain[2]) == ({"_Adjoints"}, set())
    assert_close(fast[0], plain[0], rtol=1e-4, atol=1e-5)
    for name, found, expected in zip(weights, fast[1], plain[1], strict=True):
        assert (found - expected).norm() < 1e-3 * expected.norm(), name


def test_the_world_models_gradient_in_bf16_points_as_in_float32(monkeypatch):
    monkeypatch.setattr(Categorical, "sample", lambda self, _=None: self.probabilities)
    model = tiny_dreamer({"model.cnn_depth": 8})
    batch, gradients = random_sequences(model), []
    weights = [*model.world.encoder.parameters(), *model.world.decoder.parameters()]
    for lowered in (False, True):
        torch.manual_seed(1)
        with torch.autocast("cpu", torch.bfloat16, lowered):
            loss = model.world_loss(batch, Workers(), len(batch.first))[0].value
        gradients.append(torch.autograd.grad(loss, weights))
    for exact, rounded in zip(*gradients, strict=True):
        assert 0 < (rounded - exact).norm() < 0.1 * exact.norm()


@pytest.mark.parametrize(
    ("units", "precision", "has_it", "lowered"),
    [
        (256, "mixed", True, True),
        (256, "float32", True, False),
        (256, "mixed", False, False),
        (128, "mixed", True, False),
    ],
)
def test_a_cpu_takes_bf16_only_where_it_pays(units, precision, has_it, lowered, monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": has_it})
    with tiny_dreamer({"model.units": units}).autocast(precision):
        assert torch.is_autocast_enabled("cpu") == lowered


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
