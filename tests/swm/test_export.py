"""The exported controller against the policy, on the same random numbers."""

import numpy as np
import pytest
import torch
from toy_cameras import BallInBox, untrained

from swm_ray.cameras import resized
from swm_ray.export.graphs import Export, Graph, write_export
from swm_ray.export.resizing import by_area
from swm_ray.seeds import derive_seed
from swm_ray.swm.export import Controller
from swm_ray.swm.sae import SparseAutoencoder

MPC = {"planner.horizon": 3, "planner.mpc.execute": 1, "dynamics.history": 3}
COMPACT = MPC | {"dynamics.model": "compact", "planner.proposal": "learned"}
CASES = {
    "on time": COMPACT
    | {"planner.mpc.on_time": True, "planner.cost": "nearest", "eval.budget": 22},
    "discrete": COMPACT | {"discrete": True},
    "subgoals": COMPACT | {"planner.subgoals": True, "planner.horizon": 1},
    "near": COMPACT | {"planner.subgoals": True, "planner.horizon": 2},
    "lengthened": COMPACT
    | {"planner.subgoals": True, "planner.horizon": 2, "planner.lengthen": True},
    "warm start": MPC | {"planner.effort_weight": 0.1, "planner.mpc.on_time": True},
    "proprio": MPC
    | {"dynamics.proprio": True, "planner.proprio_weight": 1.0, "planner.mpc.execute": 2},
    "route": {"planner.cost": "route", "planner.horizon": 2, "planner.proposal": "learned"},
}


def noise_of(controller, number, horizon):
    """What the policy draws for that plan. A shorter search draws fewer."""
    generator = torch.Generator().manual_seed(derive_seed(0, number))
    iterations, *shape = controller.noise
    noise = torch.zeros(controller.noise)
    for iteration in range(iterations):
        if controller.discrete:
            noise[iteration] = torch.rand(shape, generator=generator)
        else:
            noise[iteration, :horizon] = torch.randn(horizon, *shape[1:], generator=generator)
    return noise


@pytest.mark.parametrize("case", CASES)
@torch.no_grad()
def test_the_controller_gives_the_policys_actions(case):
    model, env = untrained(**CASES[case]), BallInBox()
    controller, policy, frameskip = Controller(model, model.cameras), model.policy(), 5

    def look(seed):
        seen = env.reset(seed=seed)[0] | {"proprio": np.float32(env.place[:2])}
        return seen, controller.encode(*map(torch.tensor, seen.values()))[0]

    (goal, wanted), shown = look(99), torch.tensor([1.0, case != "on time"])
    policy.reset(goal if shown.all() else {"front": goal["front"]})
    latents, memory, planned = [wanted] * controller.history, torch.zeros(controller.memory), []
    for step in range(7):
        seen, latent = look(step)
        latents = [*latents[1:], latent]
        own = [policy.act(seen) for _ in range(frameskip)]
        if not len(planned):
            horizon = len(policy.plans[-1].actions) // frameskip
            noise = noise_of(controller, len(policy.plans) - 1, horizon)
            planned, memory = controller.act(torch.stack(latents), wanted, shown, memory, noise)
        theirs, planned = planned[:frameskip], planned[frameskip:]
        np.testing.assert_allclose(
            theirs.argmax(1) if controller.discrete else theirs, own, atol=2e-3
        )
    assert len({plan.subgoal is None for plan in policy.plans}) == 1 + (case == "subgoals")


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_each_search_runs_in_onnxruntime_as_it_does_in_torch(case, tmp_path):
    model = untrained(**CASES[case])
    controller, seen = Controller(model, model.cameras), BallInBox().reset(seed=0)[0]
    (latent,) = controller.encode(*map(torch.tensor, seen.values()), torch.zeros(2))
    inputs = {
        "latents": latent.repeat(controller.history, 1),
        "goal": latent.roll(1),
        "shown": torch.ones(2),
    }
    inputs |= {"memory": torch.zeros(controller.memory), "noise": torch.rand(controller.noise)}
    graphs = {"act": Graph(controller.act, inputs, ("actions", "next_memory"))}
    written = write_export(Export(model.networks, graphs, {}), tmp_path, {})
    assert written["graphs"]["act"]["inputs"].keys() == inputs.keys()


def test_frames_shrink_as_an_environments_do():
    frame = np.random.default_rng(0).integers(256, size=(480, 500, 3), dtype=np.uint8)
    assert (
        np.abs(by_area(torch.tensor(frame), (224, 224)).numpy() - resized(frame, (224, 224))).max()
        <= 1
    )


def test_torch_can_export_the_sae():
    class Codes(SparseAutoencoder):
        def forward(self, tokens):
            return self.encode(tokens).to_dense()

    sae, tokens = Codes(8, 32, 4), torch.randn(5, 8)
    torch.testing.assert_close(torch.export.export(sae, (tokens,)).module()(tokens), sae(tokens))
