"""Each formula against values worked out independently, or by another library."""

import math

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from swm_ray.dreamer.distributions import (
    Categorical,
    Normal,
    symexp,
    symlog,
    two_hot_loss,
    two_hot_mean,
    unimix,
)
from swm_ray.dreamer.returns import ReturnScale, lambda_returns
from swm_ray.dreamer.rssm import clip_action
from swm_ray.dreamer.world_model import balanced_kl

FIVE_BINS = torch.tensor([0.1, 0.2, 0.3, 0.15, 0.25])  # at -20, -10, 0, 10 and 20


def test_symexp_inverts_symlog_and_has_a_slope_at_zero():
    values = torch.tensor([-1e4, -0.5, 0.0, math.e - 1], requires_grad=True)
    assert symlog(values)[-1].item() == pytest.approx(1)
    assert_close(symexp(symlog(values)), values, rtol=1e-5, atol=0)
    assert torch.autograd.grad(symexp(values[2]), values)[0][2] == 1


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        (math.exp(2.5) - 1, -0.75 * math.log(0.3) - 0.25 * math.log(0.15)),
        (1 - math.exp(16), -0.6 * math.log(0.1) - 0.4 * math.log(0.2)),
        (0.0, -math.log(0.3)),
        (1e30, -math.log(0.25)),
        (-1e30, -math.log(0.1)),
    ],
)
def test_two_hot_loss_matches_a_worked_example(target, expected):
    assert two_hot_loss(FIVE_BINS.log(), torch.tensor(target)).item() == pytest.approx(expected)


def test_two_hot_mean_is_the_symexp_of_the_expected_bin():
    assert two_hot_mean(FIVE_BINS.log()).item() == pytest.approx(math.exp(2.5) - 1, rel=1e-5)


def test_lambda_returns_match_a_worked_example():
    rewards, values, discounts = torch.tensor([[1.0, 2, 3], [10, 20, 30], [0.9, 0.9, 0.5]])[
        ..., None
    ]
    last = 3 + 0.5 * 30
    middle = 2 + 0.9 * (0.2 * 20 + 0.8 * last)
    expected = [1 + 0.9 * (0.2 * 10 + 0.8 * middle), middle, last]
    assert lambda_returns(rewards, values, discounts, 0.8)[:, 0].tolist() == pytest.approx(expected)
    discounts[1] = 0
    assert lambda_returns(rewards, values, discounts, 1.0)[0].item() == pytest.approx(1 + 0.9 * 2)


def test_the_return_scale_follows_percentiles_and_never_falls_below_one():
    scale, returns = ReturnScale(0.99), torch.arange(1001.0)
    assert scale(returns).item() == pytest.approx(0.01 * (950 - 50))
    assert scale(2 * returns).item() == pytest.approx(0.99 * 9 + 0.01 * 1800)
    assert ReturnScale(0.0)(returns / 1e4) == 1


def test_kl_balancing_sends_each_term_to_one_side_and_floors_the_sum():
    posterior = torch.tensor([[0.9, 0.1]] * 3, requires_grad=True)
    prior = torch.tensor([[0.5, 0.5]] * 3, requires_grad=True)
    each = 0.9 * math.log(1.8) + 0.1 * math.log(0.2)  # 0.37, under the floor until it is summed
    dynamics, representation = balanced_kl(posterior, prior, 1.0)
    assert [dynamics.item(), representation.item()] == pytest.approx([3 * each] * 2)
    (0.5 * dynamics + 0.1 * representation).backward()
    assert prior.grad[0].tolist() == pytest.approx([-0.5 * 1.8, -0.5 * 0.2])
    assert posterior.grad[0].tolist() == pytest.approx(0.1 * (np.log([1.8, 0.2]) + 1), rel=1e-5)
    floored = sum(balanced_kl(posterior[:1], prior[:1], 1.0))
    assert floored == 2
    assert not torch.autograd.grad(floored, prior)[0].any()


def test_samples_follow_the_mixed_probabilities_and_pass_gradients_straight_through():
    probabilities = unimix(torch.tensor([0.0, -1e9, math.log(3)]), 0.3).requires_grad_()
    assert probabilities.tolist() == pytest.approx([0.275, 0.1, 0.625])
    samples = Categorical(probabilities.expand(20_000, 3)).sample(torch.Generator().manual_seed(0))
    assert set(samples.flatten().tolist()) == {0, 1}
    assert_close(samples.mean(dim=0), probabilities, atol=0.01, rtol=0)
    (samples[0] * torch.tensor([1.0, 2, 3])).sum().backward()
    assert probabilities.grad.tolist() == [1, 2, 3]


def test_densities_and_entropies_equal_torchs():
    mean, spread, value = torch.rand(3, 5, 4, generator=torch.Generator().manual_seed(0)) + 0.1
    normal = torch.distributions.Independent(torch.distributions.Normal(mean, spread), 1)
    discrete = torch.distributions.OneHotCategorical(mean)
    for ours, theirs, sample in (
        (Normal(mean, spread), normal, value),
        (Categorical(discrete.probs), discrete, discrete.sample()),
    ):
        assert_close(ours.log_probability(sample), theirs.log_prob(sample))
        assert_close(ours.entropy(), theirs.entropy())


def test_a_clipped_action_keeps_a_gradient():
    action = torch.tensor([0.5, -4.0], requires_grad=True)
    clip_action(action).sum().backward()
    assert (clip_action(action).tolist(), action.grad.tolist()) == ([0.5, -1], [1, 0.25])
