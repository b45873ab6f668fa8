"""`Rssm.filter` along a sequence, with its gradient written out. A CPU trains through this.

Autograd takes a thin product for each weight at each step, and spends as long again on its own
records. Here the steps carry only the state's gradient back, and each weight takes one product.
"""

from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from torch import Generator, Tensor
from torch.nn import functional

from swm_ray.dreamer.distributions import Categorical, unimix
from swm_ray.dreamer.layers import NORM_EPSILON

if TYPE_CHECKING:
    from swm_ray.dreamer.rssm import Rssm, State


def filter_sequence(
    rssm: "Rssm",
    initial: "State",
    evidence: Tensor,
    actions: Tensor,
    fresh: Tensor,
    generator: Generator | None,
) -> tuple[Tensor, ...]:
    """h, z and q(z | h, x) at each of [B, T] steps. The first step must be `fresh`."""
    layers = (rssm.input[:2], rssm.gates, rssm.posterior_head)
    weights = [rssm.from_recurrent, *(part for layer in layers for part in layer.parameters())]
    steps = (part.transpose(0, 1) for part in (evidence.float(), actions, fresh))
    with torch.autocast("cpu", enabled=False):  # so few rows gain nothing from bf16
        found = _Filter.apply(rssm, generator, *initial, *steps, *weights)
    return tuple(part.transpose(0, 1) for part in found)


class _Layer:
    """A product and its layer normalisation, which remembers each step."""

    def __init__(self, weight: Tensor, scale: Tensor, shift: Tensor) -> None:
        self.weight, self.scale, self.shift = weight, scale, shift
        self.steps: list[tuple[Tensor, ...]] = []
        self.gradients: dict[int, tuple[Tensor, ...]] = {}

    def forward(self, inputs: Tensor, offset: Tensor | None = None) -> Tensor:
        sums = functional.linear(inputs, self.weight, offset)
        outputs, *moments = torch.native_layer_norm(
            sums, self.scale.shape, self.scale, self.shift, NORM_EPSILON
        )
        self.steps.append((inputs, sums, *moments))
        return outputs

    def backward(self, step: int, gradient: Tensor) -> Tensor:
        _, sums, *moments = self.steps[step]
        self.gradients[step] = torch.ops.aten.native_layer_norm_backward.default(
            gradient, sums, self.scale.shape, *moments, self.scale, self.shift, [True] * 3
        )
        return self.gradients[step][0] @ self.weight

    def totals(self) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The gradients of each step's offset, and of the weight, the scale and the shift."""
        in_order = (self.gradients[step] for step in range(len(self.steps)))
        to_sums, to_scale, to_shift = map(torch.stack, zip(*in_order, strict=True))
        to_weight = to_sums.flatten(0, 1).T @ torch.cat([inputs for inputs, *_ in self.steps])
        return to_sums, to_weight, to_scale.sum(dim=0), to_shift.sum(dim=0)


class _Trace(NamedTuple):
    """What a step's gradient needs, besides what the layers remember."""

    mixed: Tensor  # the input layer's output, before its SiLU
    before: Tensor  # h
    reset: Tensor
    proposed: Tensor  # the candidate, before its reset and tanh
    candidate: Tensor
    update: Tensor
    joint: Tensor  # the posterior's hidden layer, before its SiLU
    posterior: Tensor


class _Filter(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, rssm: "Rssm", generator: Any, *given: Tensor) -> tuple[Tensor, ...]:
        start, guess, evidence, actions, fresh, from_recurrent, *weights, head, bias = given
        mix, gates = _Layer(*weights[:3]), _Layer(*weights[3:6])
        see, config = _Layer(from_recurrent, *weights[6:]), rssm.config
        recurrent, latent, traces, states = start, guess, [], []
        for seen, action, restart in zip(evidence, actions, fresh, strict=True):
            before = torch.where(restart, start, recurrent)
            mixed = mix.forward(torch.cat([torch.where(restart, guess, latent), action], dim=1))
            inputs = torch.cat([before, functional.silu(mixed)], dim=1)
            reset, proposed, update = gates.forward(inputs).chunk(3, dim=1)
            reset, update = reset.sigmoid(), (update - 1).sigmoid_()
            candidate = (reset * proposed).tanh_()
            recurrent = torch.lerp(before, candidate, update)
            joint = see.forward(recurrent, seen)
            logits = functional.linear(functional.silu(joint), head, bias)
            posterior = unimix(logits.view(len(seen), -1, config.classes), config.unimix)
            latent = Categorical(posterior).sample(generator).flatten(1)
            traces.append((mixed, before, reset, proposed, candidate, update, joint, posterior))
            states.append((recurrent, latent))
        trace = _Trace(*map(torch.stack, zip(*traces, strict=True)))
        context.save_for_backward(fresh, head, *trace)
        context.layers, context.unimix = (mix, gates, see), config.unimix
        return *map(torch.stack, zip(*states, strict=True)), trace.posterior

    @staticmethod
    def backward(context: Any, *upstream: Tensor) -> tuple[Tensor | None, ...]:
        (fresh, head, *saved), (mix, gates, see) = context.saved_tensors, context.layers
        trace, (to_recurrent, to_latent, to_posterior) = _Trace(*saved), upstream
        by_gate, silu_back = _gate_slopes(trace), torch.ops.aten.silu_backward.default
        # The mixture is (1 - u) softmax + u / classes, and z passes its gradient straight to it.
        soft = trace.posterior - context.unimix / to_posterior.shape[-1]
        to_posterior = to_posterior + to_latent.reshape(to_posterior.shape)
        to_logits = torch.empty(to_latent.shape, dtype=soft.dtype)
        to_before, to_earlier = to_recurrent.new_zeros(to_recurrent.shape), to_logits.clone()
        carried, passed, width = 0 * to_before[0], 0 * to_latent[0], to_before.shape[-1]
        for step in reversed(range(len(fresh))):
            weighted = soft[step] * (to_posterior[step] + passed.view(soft.shape[1:]))
            mean = weighted.sum(dim=-1, keepdim=True) / (1 - context.unimix)
            to_logits[step] = weighted.addcmul_(soft[step], mean, value=-1).flatten(1)
            to_state = see.backward(step, silu_back(to_logits[step] @ head, trace.joint[step]))
            to_state = to_state.add_(to_recurrent[step]).add_(carried)
            to_inputs = gates.backward(step, (to_state[:, None] * by_gate[step]).flatten(1))
            to_mixed = silu_back(to_inputs[:, width:], trace.mixed[step])
            to_earlier[step] = mix.backward(step, to_mixed)[:, : to_earlier.shape[-1]]
            to_before[step] = to_inputs[:, :width].addcmul(to_state, 1 - trace.update[step])
            carried = to_before[step].masked_fill(fresh[step], 0)
            passed = to_earlier[step].masked_fill(fresh[step], 0)
        to_evidence, to_from_recurrent, *to_norm = see.totals()
        to_logits = to_logits.flatten(0, 1)
        return (
            *(None, None),
            *((part * fresh).sum(dim=(0, 1)) for part in (to_before, to_earlier)),
            *(to_evidence, None, None, to_from_recurrent),
            *(*mix.totals()[1:], *gates.totals()[1:], *to_norm),
            *(to_logits.T @ functional.silu(trace.joint).flatten(0, 1), to_logits.sum(dim=0)),
        )


def _gate_slopes(trace: _Trace) -> Tensor:
    """Of h' by the reset, the candidate and the update, before their activations: [T, B, 3, H]."""
    _, before, reset, proposed, candidate, update, *_ = trace
    by_proposed = update * (1 - candidate.square()) * reset
    by_update = (candidate - before) * update * (1 - update)
    return torch.stack([by_proposed * proposed * (1 - reset), by_proposed, by_update], dim=2)
