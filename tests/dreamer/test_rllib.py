"""The algorithm as an RLlib user drives it."""

import gymnasium as gym
import numpy as np
import pytest
import ray
from ray import tune
from toy_dreamer import CPU_ADDS

from swm_ray import InputError
from swm_ray.rllib import DreamerATC, DreamerATCConfig

pytestmark = pytest.mark.usefixtures("cluster")


@pytest.fixture(autouse=True)
def results_folder(tmp_path, monkeypatch):
    monkeypatch.setattr("ray.tune.trainable.trainable.DEFAULT_STORAGE_PATH", str(tmp_path))


def smoke(env="catch", **settings):
    settings = {"train.log_every": 201} | {k.replace("__", "."): v for k, v in settings.items()}
    return DreamerATCConfig().environment(env).training(preset="smoke", settings=settings)


def learner_states(algorithm):
    answers = algorithm.learner_group.foreach_learner(lambda learner: learner.get_state())
    parts = "rl_module", "optimizer", "stored_states"
    return [{part: a.get().get(part) for part in parts} for a in answers]


def assert_runners_hold(algorithm, weights):
    held = algorithm.env_runner_group.foreach_env_runner(lambda runner: runner.get_state())
    assert len(held) == algorithm.config.num_env_runners + 1
    for state in held:
        np.testing.assert_equal(state["rl_module"], {k: weights[k] for k in state["rl_module"]})


@pytest.mark.parametrize("envs", [1, 4])
def test_steps_frames_and_updates_agree_with_any_number_of_environments(envs):
    config = smoke(env__action_repeat=2).env_runners(num_envs_per_env_runner=envs)
    algorithm = config.build_algo()
    results = algorithm.train()
    counts = [results[f"train/{name}"] for name in ("agent_steps", "env_frames", "updates")]
    assert counts == [201, 402, (201 - 128) * 8 // (4 * 16)]
    assert results["num_env_steps_sampled_lifetime"] == 201
    streams = algorithm.replay.get_state().values()
    assert len({chunks[0]["image"].tobytes() for _, _, chunks in streams}) == envs
    firsts = sum(chunks[0]["first"].sum() for _, _, chunks in streams)
    assert len(algorithm.replay) == 201 + firsts


def test_one_seed_gives_one_result():
    weights = []
    for seed in (1, 1, 2):
        algorithm = smoke().debugging(seed=seed).build_algo()
        algorithm.train()
        weights.append(algorithm.weights())
    np.testing.assert_equal(weights[0], weights[1])
    assert not np.array_equal(*(w["model.world.rssm.start"] for w in weights[1:]))


def test_a_checkpoint_keeps_the_settings_of_a_card_that_changes_later(tmp_path):
    text = "env: {entry_point: 'swm_ray.envs.catch:CatchEnv'}\ndreamer: {atc: {offset: %d}}"
    (card := tmp_path / "mine.yaml").write_text(text % 2)
    smoke(str(card), Model__Free_Bits=2).build_algo().save_to_path(tmp_path / "checkpoint")
    card.write_text(text % 3)
    assert DreamerATC.from_checkpoint(str(tmp_path / "checkpoint")).settings.atc.offset == 2


def test_a_restore_brings_everything_back_even_into_a_further_trained_algorithm(tmp_path):
    algorithm = smoke(model__stored_states=True).build_algo()
    algorithm.train()
    saved, counters, length = learner_states(algorithm), algorithm.counters, len(algorithm.replay)
    saved = ray.cloudpickle.loads(ray.cloudpickle.dumps(saved))
    assert saved[0]["rl_module"]["default_policy"]["model.behaviour.return_scale.range"].any()
    assert len(saved[0]["stored_states"]["owners"])
    state = ray.cloudpickle.dumps(algorithm.get_state())
    algorithm.save_to_path(tmp_path / "checkpoint")
    algorithm.train()
    for _ in range(3):
        algorithm.restore_from_path(tmp_path / "checkpoint")
    (from_state := algorithm.config.build_algo()).set_state(ray.cloudpickle.loads(state))
    others = [DreamerATC.from_checkpoint(str(tmp_path / "checkpoint")), from_state]
    for restored in (algorithm, *others):
        np.testing.assert_equal(learner_states(restored), saved)
        assert (restored.counters, len(restored.replay)) == (counters, length)
        assert restored.train()["train/agent_steps"] == 402
        np.testing.assert_equal(restored.weights(), algorithm.weights())


@pytest.mark.slow
def test_two_learners_and_two_runners_hold_one_set_of_weights(tmp_path):
    config = smoke(train__batch=5, atc__standardise=True, **CPU_ADDS).env_runners(
        num_env_runners=2, num_cpus_per_env_runner=0
    )
    config.fault_tolerance(delay_between_env_runner_restarts_s=0)
    algorithm = config.learners(num_learners=2).build_algo()
    try:
        start = algorithm.weights()
        results = algorithm.train()
        first, second = learner_states(algorithm)
        np.testing.assert_equal(first, second)
        trained = algorithm.weights()
        assert not np.array_equal(*(w["model.world.rssm.start"] for w in (start, trained)))
        assert results["train/atc_chance"] == pytest.approx(1 / (5 * 12))
        assert_runners_hold(algorithm, trained)
        images = [chunks[0]["image"] for _, _, chunks in algorithm.replay.get_state().values()]
        assert not np.array_equal(images[0][:20], images[1][:20])

        algorithm.save_to_path(tmp_path / "checkpoint")
        ray.kill(algorithm.env_runner_group._worker_manager.actors()[1], no_restart=False)
        assert algorithm.train()["train/agent_steps"] == 402
        algorithm.env_runner_group.probe_unhealthy_env_runners()
        algorithm.restore_from_path(tmp_path / "checkpoint")
        assert_runners_hold(algorithm, trained)
    finally:
        algorithm.stop()


def test_a_gymnasium_id_trains_on_vectors_and_evaluates_on_its_own_environment():
    config = smoke("Pendulum-v1").evaluation(evaluation_interval=1, evaluation_duration=2)
    algorithm = config.training(gamma=0.9).build_algo()
    results = algorithm.train()
    assert algorithm.settings.policy.discount == 0.9
    assert results["train/vector_loss"] > 0
    assert results["env_runners"]["episode_len_mean"] == 200
    assert results["evaluation"]["env_runners"]["num_episodes"] == 2
    assert len(algorithm.replay) == 201 + 2
    env = gym.make("Pendulum-v1")
    assert env.action_space.contains(algorithm.get_agent().act(env.reset(seed=0)[0]))


def test_a_restore_keeps_the_configs_learning_rate():
    algorithm = smoke().training(lr=0.5).build_algo()
    algorithm.set_state(smoke().build_algo().get_state())
    (state,) = learner_states(algorithm)
    assert state["optimizer"]["default_policy_world_model"]["state"]["param_groups"][0]["lr"] == 0.5


@pytest.mark.slow
def test_a_tune_trial_renders_mujoco_and_trains_in_a_process_that_loaded_mesa_first(tmp_path):
    """With MUJOCO_GL set, importing RLlib loads Mesa, after which triton would crash."""

    class MesaFirst(tune.Trainable):
        def setup(self, config):
            import os
            import sys

            assert "triton" not in sys.modules
            os.environ["MUJOCO_GL"] = "egl"
            import dm_control.suite  # noqa: F401

            from swm_ray.rllib import DreamerATCConfig

            settings = {"atc.offset": config["offset"], "train.log_every": 150}
            built = DreamerATCConfig().environment("dmc/cartpole_balance")
            self.algorithm = built.training(preset="smoke", settings=settings).build_algo()

        def step(self):
            return {"updates": self.algorithm.train()["train/updates"], "done": True}

    options = tune.RunConfig(storage_path=str(tmp_path), verbose=0)
    (trial,) = tune.Tuner(MesaFirst, param_space={"offset": 2}, run_config=options).fit()
    assert trial.metrics["updates"] == 2


def test_a_tuner_takes_the_config_with_a_search_space(tmp_path):
    space = smoke(atc__offset=tune.grid_search([2]))
    options = tune.RunConfig(storage_path=str(tmp_path), stop={"train/updates": 1}, verbose=0)
    (trial,) = tune.Tuner(DreamerATC, param_space=space, run_config=options).fit()
    assert trial.metrics["train/atc_chance"] == pytest.approx(1 / (4 * (16 - 2)))
    assert DreamerATC.from_checkpoint(trial.checkpoint.path).agent_steps == 201


def test_bad_settings_are_refused_by_name():
    with pytest.raises(InputError, match=r"Did you mean 'atc\.offset'"):
        smoke(atc__ofset=2).build_algo()
    with pytest.raises(InputError, match="does not read RLlib's 'train_batch_size_per_learner'"):
        smoke().training(train_batch_size_per_learner=8).build_algo()
    with pytest.raises(InputError, match="Use env_runners"):
        smoke(runtime__env_runners=2).build_algo()
    with pytest.raises(InputError, match="needs a card"):
        smoke("Pendulum-v1", env__image_size=32).build_algo()
    with pytest.raises(InputError, match="leaves no pairs"):
        smoke(atc__offset=16).build_algo()
