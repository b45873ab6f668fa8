"""Collecting with the model so far."""

import json
import shutil

import numpy as np
import pytest
import torch
from toy_mlflow import tracked_runs

from swm_ray.config.resolve import resolve
from swm_ray.data.episodes import EpisodeStore
from swm_ray.engine.keys import StageKeys, stages_of
from swm_ray.envs.loading import build_env
from swm_ray.envs.rollouts import collect_episode
from swm_ray.errors import InputError
from swm_ray.storage.run_folder import RunFolder
from swm_ray.swm.compact.exploring import Interest, discounted_sums
from swm_ray.tracking.tracker import tracking_uri

ROUNDS = {"preset": "smoke", "dynamics.model": "compact", "data.rounds": 2}


def config_of(**settings):
    return resolve("wall", settings=(ROUNDS | settings).items())


def toward_the_light(space, state, rng, *, observation, model, gain=1.0):
    assert model is None
    while True:
        yield np.full(2, gain * observation()["image"].mean() / 255, np.float32)


def without_the_star(space, state, rng, observation, model=None, gain=1.0):
    return toward_the_light(space, state, rng, observation=observation, model=model, gain=gain)


@pytest.mark.parametrize("name", ["toward_the_light", "without_the_star"])
def test_a_collector_sees_every_frame_and_keeps_its_options(name):
    own = {"data.collector": f"{__name__}:{name}", "data.collector_options.gain": 0.5}
    config = config_of(**own)
    episode = collect_episode(build_env(config.env), config.data, 0, 0)
    means = [0.5 * frame.mean() / 255 for frame in episode.frames[:-1]]
    np.testing.assert_allclose(episode.actions[::5, 0], means, rtol=1e-6)
    assert len({*episode.actions[:5, 0]}) > 1


def test_a_discounted_sum_is_found_from_single_steps():
    """The first place leads to the second, which pays 1 and leads to the third for good."""
    now, rewards = torch.eye(3).double(), torch.tensor([0.0, 1, 0]).double()
    found = discounted_sums(now, now[[1, 2, 2]], rewards)
    np.testing.assert_allclose(found, [0.7, 1, 0], atol=0.01)


def test_moving_what_seldom_moves_is_of_interest_and_so_is_coming_near_it():
    """A hand wanders along a line. Four things on it jump, but only while the hand is at 0."""
    torch.manual_seed(0)
    now = torch.randn(8000, 5)
    steps = 0.3 * torch.randn(8000, 5)
    steps[:, 1:] *= now[:, :1].abs() < 0.2
    interest = Interest.fit(torch.stack([now, now + steps], dim=1))

    def of(*path):
        return interest(torch.tensor([path], dtype=torch.float32)).item()

    near, far, pushed = [0, 0, 0, 0, 0], [2, 0, 0, 0, 0], [0, 0.3, 0, 0, 0]
    assert of(near, pushed) == pytest.approx(of(near, near) + 1, abs=0.05)
    assert of(far, near) > of(far, far) + 0.2
    assert of(near, far) < of(near, near)


def test_rounds_share_the_episodes_in_whole_shards():
    data = config_of(**{"data.episodes": 30}).data
    assert [data.episodes_after(number) for number in range(3)] == [8, 20, 30]


def test_rounds_are_stages_that_a_longer_training_or_another_planner_shares():
    def key(**settings):
        return StageKeys(config_of(**settings), {}).output("round2")

    assert stages_of(config_of())[2:6] == ["sae", "round1", "round2", "route"]
    assert key() == key(**{"compress.steps": 99, "planner.cem.samples": 99, "eval.seed": 9})
    assert len({key(), key(**{"rounds.steps": 99}), key(**{"compress.width": 9})}) == 3


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"dynamics.model": "vit"}, "needs dynamics.model=compact"),
        ({"data.rounds": 5}, "none would be held out"),
        ({"rounds.collector": "rare_goal"}, "rare_changes"),
    ],
)
def test_rounds_that_cannot_run_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        config_of(**settings)


def test_the_collector_of_the_goals_is_tried_before_any_training(cli):
    ending = cli("train", "--env", "pusht", "eval.collector=wall_legs", "--dry-run")
    assert ending.status == 2, ending.err


@pytest.mark.slow
def test_rounds_resume_and_come_back_the_same_without_their_cache(cli, cluster, tmp_path):
    words = [f"{key}={value}" for key, value in ROUNDS.items()]
    words += ["eval.collector=uniform", "--env", "pusht", "--out", out := tmp_path / "run"]
    assert cli("train", *words, "--until", "round1").status == 0
    ending = cli("train", *words)
    assert (ending.status, "round1    already done" in ending.err) == (0, True), ending.err
    results = json.loads((out / "results.json").read_text())
    assert results["dataset"]["collector"] == "pusht_pusher, then rare_changes"
    assert (results["dataset"]["episodes"], results["dataset"]["held_out_episodes"]) == (12, 3)
    (logged,) = tracked_runs(tracking_uri(tmp_path))
    assert {"round2-dynamics/held_out_loss", "dynamics/held_out_loss"} < logged.data.metrics.keys()
    assert "held-out uniform episodes" in results["protocol"]["goals"]

    def digests():
        roots = sorted((tmp_path / "swm_cache/episodes").iterdir())
        spans = [
            [range(*map(int, one.name.split("-"))) for one in root.glob("0*")] for root in roots
        ]
        return [EpisodeStore(*pair).digests() for pair in zip(roots, spans, strict=True)]

    before, compressor = digests(), RunFolder.open(out).weights_digest("compress")
    assert [*map(len, before)] == [4, 4, 4]
    shutil.rmtree(tmp_path / "swm_cache")
    assert cli("train", *words, "dynamics.steps=22").status == 0
    assert (digests(), RunFolder.open(out).weights_digest("compress")) == (before, compressor)
