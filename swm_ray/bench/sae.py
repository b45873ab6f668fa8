"""`bench sae`: one training step, against the dense-matrix form."""

import torch

from swm_ray.bench.plain_sae import plain_sae_loss
from swm_ray.bench.results import Request, Result
from swm_ray.bench.timing import Contender, prepare_host, race
from swm_ray.config.resolve import resolve
from swm_ray.swm.sae import SparseAutoencoder
from swm_ray.swm.sae_losses import SaeBatch, SaeObjective
from swm_ray.swm.settings import SaeConfig, SwmConfig
from swm_ray.training.objective import Workers
from swm_ray.training.precision import autocast

_WIDTH = 384
_TOP_KS = (32, 128)
_DEAD_EVERY = 10


def measure(request: Request) -> Result:
    host, run = prepare_host(request), resolve("wall", settings=[("preset", request.preset)])
    assert isinstance(run, SwmConfig)
    config = run.sae
    pairs = config.view_batch or config.batch
    torch.manual_seed(0)
    shapes = ((config.batch, _WIDTH), (pairs, 2, _WIDTH))
    batch = SaeBatch(*(torch.randn(shape, device=host.device) for shape in shapes))
    rivals = {
        f"{name}_k{top_k}": _step(config, top_k, batch, plain=name == "dense")
        for top_k in _TOP_KS
        for name in ("dense", "sparse")
    }
    timings = race(rivals, request, host)
    gains = {
        f"speedup_k{k}": timings[f"dense_k{k}"].median / timings[f"sparse_k{k}"].median
        for k in _TOP_KS
    }
    sizes = {"width": _WIDTH, "latents": config.latents, "batch": config.batch, "pairs": pairs}
    return Result(host, sizes, timings, min(gains.values()), gains)


def _step(config: SaeConfig, top_k: int, batch: SaeBatch, plain: bool) -> Contender:
    device = batch.tokens.device
    torch.manual_seed(0)
    sae = SparseAutoencoder(_WIDTH, config.latents, top_k)
    objective = SaeObjective(sae, config, Workers()).to(device)
    dead = torch.arange(config.latents, device=device) % _DEAD_EVERY == 0
    with torch.no_grad():  # these units never fire, so that both forms pay for AuxK
        sae.encoder[dead] *= 0.01
        objective.idle[dead] = config.dead_after
    optimiser = torch.optim.Adam(sae.parameters(), lr=0.0, fused=True)  # so that they stay dead

    def work() -> None:
        with autocast(device):
            loss = plain_sae_loss(sae, config, batch, dead) if plain else objective(batch).value
        optimiser.zero_grad()
        loss.backward()
        sae.project_decoder_gradient()
        optimiser.step()
        sae.renormalise_decoder()

    return Contender(work)
