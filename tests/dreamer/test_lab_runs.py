"""Dreamer from recordings, from another run's weights, and as an export."""

import json
import runpy

import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium import spaces
from toy_cameras import CARD, EXAMPLES, BallInBox, recordings

import swm_ray
from swm_ray import InputError
from swm_ray.bench.recordings import write_npz
from swm_ray.config.resolve import resolve
from swm_ray.dreamer.agent import DreamerAgent, sizes_of
from swm_ray.dreamer.distributions import Categorical
from swm_ray.dreamer.export import AgentGraphs
from swm_ray.dreamer.inputs import Sequences
from swm_ray.dreamer.model import Dreamer
from swm_ray.dreamer.recorded import RecordedSteps
from swm_ray.dreamer.replay import Replay
from swm_ray.envs.layout import Layout
from swm_ray.storage.run_folder import RunFolder
from swm_ray.training.tensors import load_tensors

TASK = "dreamer", "--env", CARD, "--preset", "smoke", "env.image_size=16", "env.time_limit=20"
FRAMES = spaces.Box(0, 255, (16, 16, 3), np.uint8)


def smoke(**settings):
    return resolve(
        str(CARD), settings=({"method": "dreamer", "preset": "smoke"} | settings).items()
    )


def test_recorded_steps_carry_what_led_to_them_in_the_agents_units(cli, tmp_path):
    layout = Layout.of(spaces.Dict(a=FRAMES, b=FRAMES), spaces.Box(-2, 2, (3,)))
    sets = [
        recordings(cli, tmp_path / n / "s", 2, flags=["--reward", n]) for n in ("reward", "none")
    ]
    config = smoke(**{"data.path": [*map(str, sets)]})
    with pytest.raises(InputError, match="2 RGB frames a step, and 'two_cameras' gives 1 image"):
        RecordedSteps(config, Layout.of(FRAMES, spaces.Box(-2, 2, (3,))))
    unordered = smoke(**{"data.path": str(sets[0]), "env.camera": None})
    with pytest.raises(InputError, match="has the cameras front,top"):
        RecordedSteps(unordered, layout)
    paid, unpaid, *_ = steps = RecordedSteps(config, layout)
    actions = steps.data.excerpt(0).actions
    np.testing.assert_allclose(paid["action"], np.pad(actions / 2, [(1, 0), (0, 0)]), atol=1e-6)
    assert paid["reward"].tolist() == [0, *actions[:, 0]]
    assert (paid["image"].shape, paid["first"].nonzero()[0].tolist()) == ((31, 16, 16, 6), [0])
    batch = {name: torch.tensor(np.stack([paid[name], unpaid[name]])) for name in paid}
    batch, world = Sequences(vector=None, **batch), Dreamer(config.agent, sizes_of(layout)).world
    losses, _ = world.losses(batch, world.encoder(batch.observations))
    assert (losses["reward"] > 0).sum(dim=1).tolist() == [31, 0]
    assert losses["world_model"].isfinite().all()


def test_data_that_does_not_fit_the_environment_is_refused(cli, tmp_path):
    data = recordings(cli, tmp_path / "s", 2)
    assert (
        "has actions of 3 numbers, but 'catch' takes"
        in cli("train", "dreamer", "--env", "catch", "--data", data).err
    )
    scaled = recordings(cli, tmp_path / "far/s", 2, flags=["--action-scale", 100])
    assert "Import with --action-scale" in cli("train", *TASK, "--data", scaled).err
    assert "needs an environment beside --data" in cli("train", "dreamer", "--data", data).err


def test_recordings_without_frames_serve_an_agent_that_sees_numbers(cli, tmp_path):
    seen = np.random.default_rng(0).normal(size=(3, 21, 4)).astype(np.float32)
    takes = [{"obs": one, "action": np.arange(20) % 2, "reward": np.ones(20)} for one in seen]
    words = (
        "dataset",
        "import",
        write_npz(tmp_path / "s", takes),
        "--out",
        (data := tmp_path / "set"),
    )
    assert "--image none --state KEY" in cli(*words).err
    assert cli(*words, "--image", "none", "--state", "obs").status == 0
    assert "none found" in cli("dataset", "inspect", data).out
    assert "has no frames" in cli("train", "--data", data, "--dry-run").err
    task = "--env", "gym:CartPole-v1", "--data", data, "--dry-run"
    assert (ending := cli("train", "dreamer", *task)).status == 0, ending.err
    config = resolve("gym:CartPole-v1", settings=[("method", "dreamer"), ("data.path", str(data))])
    steps = RecordedSteps(config, Layout.of(spaces.Box(-9, 9, (4,)), spaces.Discrete(2)))
    np.testing.assert_array_equal([one["vector"] for one in steps], seen)


def test_pretraining_fine_tuning_and_export(cli, cluster, tmp_path):
    data, first, second = (
        recordings(cli, tmp_path / "s", 2),
        tmp_path / "first",
        tmp_path / "second",
    )
    assert (
        ending := cli("train", *TASK, "--data", data, "data.pretrain=30", "--out", first)
    ).status == 0, ending.err
    assert (
        ending := cli("train", "--init", first, "init.frozen=encoder,actor", "--out", second)
    ).status == 0, ending.err
    old, new = RunFolder(first), RunFolder(second)
    assert old.metrics()["train/updates"] == new.metrics()["train/updates"]  # it inherits the data
    replay = Replay(10**6)
    replay.load(max(first.glob("resume/*/checkpoints/*")) / "replay")
    assert replay.get_state()["recorded"][:2] == (0, 62)
    before, after = (load_tensors(run.weights("agent"))[0] for run in (old, new))
    changed = {".".join(k.split(".")[:2]) for k in before if not torch.equal(before[k], after[k])}
    assert {"world.rssm", "world.decoder"} <= changed
    assert not {"world.encoder", "behaviour.actor"} & changed
    assert json.loads(new.results_path.read_text())["init"]["id"] == old.id
    assert "16, 16, 6]" in cli("train", "--init", first, "env.camera=top", "--dry-run").err

    assert (ending := cli("export", second, "--out", tmp_path / "graphs")).status == 0, ending.err
    example = runpy.run_path(str(EXAMPLES / "exported.py"))
    policy, env = example["ExportedPolicy"](tmp_path / "graphs"), swm_ray.make_env(second)
    assert example["play"](env, policy) == 0
    assert policy.step == 20
    raw = BallInBox().reset(seed=0)[0]
    full = policy.encode({"image": raw["front"], "image_1": raw["top"]})
    np.testing.assert_allclose(full, policy.encode(env.reset(seed=0)[0]), atol=0.02)
    imagine = onnxruntime.InferenceSession(tmp_path / "graphs/step.onnx")
    assert [one.name for one in imagine.get_outputs()] == ["next_memory", "reward", "continues"]


@pytest.mark.parametrize("actions", [spaces.Discrete(4, start=1), spaces.Box(0, 3, (2,))])
@torch.no_grad()
def test_the_graphs_act_as_the_agent_does(actions, monkeypatch):
    stack = spaces.Box(0, 1, (2, 3, 16, 16), seed=0)
    seen = spaces.Dict(a=stack, b=spaces.Discrete(3), c=spaces.Box(-9, 9, (2, 2)), seed=0)
    layout = Layout.of(seen, actions)
    agent = DreamerAgent(Dreamer(smoke().agent, sizes_of(layout)), layout, sample=False)
    graphs, draws = AgentGraphs(agent, samples=False), torch.rand(6, 99)
    memory = torch.zeros(sum(graphs.kept))
    for noise in draws[:, : graphs.latents + layout.action_width]:
        monkeypatch.setattr(
            torch, "rand", lambda *shape, own=noise, **_: own[: graphs.latents].view(shape)
        )
        action = agent.act(observation := seen.sample())
        (latent,) = graphs.encode(*map(torch.tensor, observation.values()))
        given, memory, chances = graphs.act(latent[None], memory, noise)
        policy = agent.model.behaviour.policy(torch.cat(agent._memory[:2], dim=1))
        own = policy.probabilities[0] if isinstance(policy, Categorical) else torch.cat([*policy])
        torch.testing.assert_close(chances, own, atol=1e-4, rtol=0)
        np.testing.assert_allclose(
            1 + given.argmax() if layout.choices else given[0], action, atol=1e-4
        )
