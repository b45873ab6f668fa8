import math

import pytest
import torch
from torch.testing import assert_close

from swm_ray.sparse.codes import select_top_k
from swm_ray.swm.reconstruction import ReconstructionSums
from swm_ray.swm.sae import SparseAutoencoder, geometric_median
from swm_ray.swm.sae_losses import SaeBatch, SaeObjective, contrastive_loss
from swm_ray.swm.settings import SaeConfig
from swm_ray.swm.views import jitter_colour
from swm_ray.swm.weights import load_model
from swm_ray.training.objective import Workers
from swm_ray.training.tensors import save_model

TOKENS = torch.tensor([[4.0, 3.0], [3.0, 7.0]])


@pytest.fixture
def sae():
    """Less the pre-bias, TOKENS are (3, 1) and (2, 5). Unit 2 then gives 0.6 and 0.7."""
    model = SparseAutoencoder(2, 3, top_k=1)
    model.load_state_dict(
        {
            "encoder": torch.tensor([[1.0, 0.0], [0.0, 1.0], [0.3, 0.1]]),
            "encoder_bias": torch.tensor([0.0, 0.0, -0.4]),
            "decoder": torch.tensor([[1.0, 0.0, 0.6], [0.0, 1.0, 0.8]]),
            "pre_bias": torch.tensor([1.0, 2.0]),
            "scale": torch.tensor(1.0),
        }
    )
    return model


def test_encode_and_decode_match_a_worked_example(sae):
    codes = sae.encode(TOKENS).to_dense()
    assert codes.tolist() == [[3, 0, 0], [0, 5, 0]]
    assert sae.decode(codes).tolist() == [[4, 2], [1, 7]]
    assert not sae.encode(torch.zeros(1, 2)).to_dense().any()


def test_the_objective_matches_a_worked_example_and_revives_dead_units(sae):
    objective = SaeObjective(sae, SaeConfig(batch=2, latents=3, top_k=1, dead_after=2), Workers())
    assert objective(SaeBatch(TOKENS, None)).metrics["aux_k"] == 0
    loss = objective(SaeBatch(TOKENS, torch.stack([TOKENS, TOKENS], dim=1)))

    # Residuals are (0, 1) and (2, 0), with variances 1 and 1/4. No bias enters AuxK's decoding.
    reconstruction = (1 + 4) / 4
    aux = (0.36**2 + (1 - 0.48) ** 2 + (2 - 0.42) ** 2 + 0.56**2) / 4 / 0.625
    contrastive = math.log(1 + math.exp(-5))
    assert loss.metrics["reconstruction"].item() == pytest.approx(reconstruction)
    assert loss.metrics["aux_k"].item() == pytest.approx(aux)
    assert loss.value.item() == pytest.approx(reconstruction + aux / 32 + 0.1 * contrastive)
    loss.value.backward()
    assert sae.encoder.grad[2].abs().min() > 0
    assert sae.decoder.grad[:, 2].abs().min() > 0


def test_contrastive_loss_matches_the_equation_term_by_term():
    anchors, positives = torch.rand(2, 5, 7, generator=torch.Generator().manual_seed(0))

    def term(a, b):
        return math.exp(a @ b / a.norm() / b.norm() / 0.2)

    expected = []
    for i in range(5):
        positive = term(anchors[i], positives[i])
        negatives = sum(term(anchors[i], anchors[j]) for j in range(5) if j != i)
        expected.append(-math.log(positive / (positive + negatives)))
    anchors, positives = (z / z.norm(dim=1, keepdim=True) for z in (anchors, positives))
    codes = (select_top_k(z[2:], 7) for z in (anchors, positives))
    ours = contrastive_loss(*codes, anchors, 2, 0.2)
    assert ours.tolist() == pytest.approx(expected[2:], rel=1e-4)


def test_the_decoder_starts_tied_and_stays_on_the_unit_sphere():
    sae = SparseAutoencoder(6, 20, 4)
    assert torch.equal(sae.encoder, sae.decoder.T)
    sae.decoder.grad = torch.randn(6, 20)
    sae.project_decoder_gradient()
    assert_close((sae.decoder.grad * sae.decoder).sum(dim=0), torch.zeros(20))
    torch.optim.SGD([sae.decoder], lr=1).step()
    sae.renormalise_decoder()
    assert_close(sae.decoder.norm(dim=0), torch.ones(20))


def test_the_geometric_median_ignores_how_far_an_outlier_is():
    points = torch.tensor([[0.0, 0.0], [1.0, 0.0], [2.0, 0.0], [3.0, 0.0], [900.0, 0.0]])
    assert geometric_median(points).tolist() == pytest.approx([2, 0], abs=0.01)


def trained(tokens):
    torch.manual_seed(0)
    sae = SparseAutoencoder(8, 32, 4)
    sae.calibrate(tokens)
    objective = SaeObjective(sae, SaeConfig(batch=256, latents=32, top_k=4), Workers())
    optimiser = torch.optim.Adam(sae.parameters(), lr=0.01)
    for _ in range(60):
        optimiser.zero_grad()
        objective(SaeBatch(tokens, None)).value.backward()
        optimiser.step()
    return sae.requires_grad_(False)


def test_the_input_scale_does_not_matter_and_is_stored(tmp_path):
    tokens = torch.randn(256, 8, generator=torch.Generator().manual_seed(1)) + 3
    scores = []
    for scale in (1, 100):
        sae, inputs = trained(scale * tokens), scale * tokens[:, None]
        save_model(tmp_path / str(scale), sae)
        reloaded = load_model(tmp_path / str(scale), SparseAutoencoder)
        assert torch.equal(reloaded.encode(inputs).to_dense(), sae.encode(inputs).to_dense())
        sums = ReconstructionSums.of(reloaded, inputs, reloaded.encode(inputs))
        scores.append(sums.metrics()["explained_variance"])
    assert scores[0] > 0.8
    assert scores[1] == pytest.approx(scores[0], abs=0.01)


def test_reconstruction_metrics_match_a_worked_example(sae):
    sae.requires_grad_(False)
    frames = [TOKENS[None], torch.tensor([[[6.0, 3.0], [3.0, 7.0]]])]
    first, second = (ReconstructionSums.of(sae, frame, sae.encode(frame)) for frame in frames)
    # The errors sum to 10. The squares about the mean sum to 22, and about each patch's to 2.
    assert first.plus(second).metrics() == pytest.approx(
        {
            "explained_variance": 1 - 10 / 22,
            "explained_variance_within_patch": 1 - 10 / 2,
            "dead_fraction": 1 / 3,
            "active_units": 1,
        }
    )


def test_views_differ_in_colour_and_not_in_place():
    images = torch.full((2, 3, 9, 9), 0.3)
    images[:, :, 2, 6] = 0.6
    views = jitter_colour(images, 0.2, torch.Generator().manual_seed(0))
    assert not torch.allclose(views[0], views[1], atol=0.01)
    assert (views.flatten(2).argmax(dim=2) == 2 * 9 + 6).all()
