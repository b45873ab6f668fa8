"""Collecting with the model so far."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from toy_cameras import BallInBox, untrained
from toy_mlflow import tracked_runs

from swm_ray.config.resolve import resolve
from swm_ray.data.episodes import EpisodeStore
from swm_ray.engine.keys import StageKeys, stages_of
from swm_ray.envs.loading import build_env
from swm_ray.envs.rollouts import collect_episode
from swm_ray.errors import InputError
from swm_ray.storage.run_folder import RunFolder
from swm_ray.swm.compact.exploring import Interest, discounted_sums, rare_changes
from swm_ray.tracking.tracker import tracking_uri

EXAMPLES = Path(__file__).parents[2] / "examples"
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


def test_the_search_follows_interest_unless_effort_is_dear_or_it_strays():
    model, env = untrained(**{"dynamics.model": "compact"}), BallInBox()
    seen, width = env.reset(seed=0)[0], 2 * model.compressor.config.width
    model.dynamics.rollout = lambda past, actions: actions[..., :1].cumsum(1).expand(-1, -1, width)

    def push(sign, **options):
        lent = {"observation": lambda: seen, "interest": lambda paths: sign * paths[:, -1, 0]}
        rng = np.random.default_rng(0)
        actions = rare_changes(env.action_space, None, rng, model=model, **lent, **options)
        return np.mean([next(actions)[0] for _ in range(40)])

    def pull(effort, stray):
        return push(1, effort=effort, stray=stray) - push(-1, effort=effort, stray=stray)

    assert pull(0, 0) > 0.3 > 3 * max(abs(pull(100, 0)), abs(pull(0, 0.99)))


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


def too_wide(space, state, rng):
    yield np.zeros(3)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["eval.collector=wall_legs"], "eval.collector: 'wall_legs' failed"),
        ([f"rounds.collector={__name__}:too_wide"], "too_wide' gave"),
        (["rounds.collector_options.effort=-3"], "rounds.collector_options.effort"),
        (["rounds.collector_options.model=mine.zip"], "itself passes 'model'"),
    ],
)
def test_collectors_are_checked_before_any_training(cli, words, message):
    ending = cli("train", "--env", "pusht", "data.rounds=2", *words, "--dry-run")
    assert (ending.status, message in ending.err) == (2, True), ending.err


@pytest.mark.slow
def test_the_example_collector_plans_with_the_rounds_model(cli, cluster, tmp_path):
    words = [f"{key}={value}" for key, value in ROUNDS.items()]
    words += ["rounds.collector=go_back:go_back", f"env.path={EXAMPLES}", "--until", "round1"]
    ending = cli("train", *words, "--out", tmp_path / "run")
    assert ending.status == 0, ending.err
    dataset = RunFolder.open(tmp_path / "run").finished["round1"].facts["dataset"]
    assert dataset["collector"] == "wall_legs, then go_back:go_back"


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

    before = digests()
    assert [*map(len, before)] == [4, 4, 4]
    shutil.rmtree(tmp_path / "swm_cache")
    assert cli("train", *words, "dynamics.steps=22").status == 0
    assert digests() == before
