"""A canary for each of Ray's private names that we use. They fail when a new Ray moves one."""

import inspect
import re
from collections import Counter
from pathlib import Path

import pytest

import swm_ray
from swm_ray.cluster import ray_private

SOURCES = {path: path.read_text() for path in Path(swm_ray.__file__).parent.rglob("*.py")}


def test_no_other_file_reaches_into_ray():
    private = re.compile(r"\bray(\.\w+)*\.(_\w*[a-z]|v2)\b|from ray\S* import _")
    assert [path.name for path, text in SOURCES.items() if private.search(text)] == [
        "ray_private.py"
    ]


def test_no_other_file_uses_a_private_member_of_the_classes_that_we_extend():
    from ray.rllib.algorithms import Algorithm, AlgorithmConfig
    from ray.rllib.core.learner.torch.torch_learner import TorchLearner
    from ray.rllib.core.rl_module.torch import TorchRLModule
    from ray.rllib.env.env_runner import EnvRunner

    bases = Algorithm, AlgorithmConfig, TorchLearner, TorchRLModule, EnvRunner
    classes = {one for base in bases for one in base.__mro__ if one.__module__.startswith("ray")}
    members = re.compile(r"(?:\.|def )(_[a-z]\w*)")
    theirs = {name for one in classes for name in members.findall(inspect.getsource(one))}
    theirs -= {"_forward", "_forward_train"}  # RLlib documents these as the ones to override
    for path, text in SOURCES.items():
        if "ray.rllib" in text:
            assert sorted(theirs & {*members.findall(text)}) == [], path


def test_init_installs_its_handler_through_the_name_that_we_patch():
    import ray._private.worker

    assert "set_sigterm_handler" in inspect.unwrap(ray._private.worker.init).__code__.co_names
    with ray_private.without_sigterm_handler():
        ray._private.utils.set_sigterm_handler(None)  # the real one raises TypeError


def test_the_constant_decides_a_nodes_address(monkeypatch):
    from ray._private import ray_constants, services

    monkeypatch.setattr(ray_constants, "ENABLE_RAY_CLUSTER", True)
    ray_private.bind_to_loopback()
    assert "ENABLE_RAY_CLUSTER" in services.get_node_ip_address.__code__.co_names
    assert ray_constants.ENABLE_RAY_CLUSTER is False


def test_rays_count_of_cpus_heeds_a_containers_quota(monkeypatch):
    monkeypatch.setattr("ray._private.utils._get_docker_cpus", lambda: 37.0)
    assert ray_private.detected_cpus() == 37


def test_a_hand_started_ray_is_found_by_its_file(tmp_path, monkeypatch):
    monkeypatch.setenv("RAY_TMPDIR", str(tmp_path))
    assert ray_private.address_of_hand_started_ray() is None
    (tmp_path / "ray").mkdir(exist_ok=True)
    (tmp_path / "ray/ray_current_cluster").write_text("127.0.0.1:1")
    assert ray_private.address_of_hand_started_ray() == "127.0.0.1:1"


def test_the_plain_trainer_is_the_base_of_torchs():
    from ray.train.torch import TorchTrainer

    assert issubclass(TorchTrainer, ray_private.plain_trainer())


def test_a_runner_group_lists_its_actors():
    from ray.rllib.env.env_runner_group import EnvRunnerGroup
    from ray.rllib.utils.actor_manager import FaultTolerantActorManager

    assert "_worker_manager" in EnvRunnerGroup.__init__.__code__.co_names
    group = EnvRunnerGroup.__new__(EnvRunnerGroup)
    group._worker_manager = FaultTolerantActorManager()
    assert ray_private.runner_actors(group) == []


def test_components_are_chosen_as_rllib_does():
    from ray.rllib.algorithms import Algorithm

    algorithm = Algorithm.__new__(Algorithm)
    assert ray_private.wants_component(algorithm, "replay", None, None)
    assert not ray_private.wants_component(algorithm, "replay", None, ["replay"])


def test_a_config_keeps_what_the_user_gave_and_takes_our_hooks():
    from ray.rllib.algorithms import AlgorithmConfig

    class Hooked(ray_private.ConfigHooks, AlgorithmConfig):
        def module_settings(self):
            return {"ours": 1}

    config = Hooked().rl_module(model_config={"theirs": 2})
    assert config.model_config == {"ours": 1, "theirs": 2}
    assert ray_private.given_setting(config, "model_config") == {"theirs": 2}
    assert ray_private.given_setting(config, "train_batch_size_per_learner") is None
    before = dict(vars(config))
    config.stop_syncing_runners()
    assert vars(config).keys() == before.keys()
    assert Counter(vars(config)[name] is value for name, value in before.items())[False] == 1


@pytest.mark.parametrize(
    ("caller", "name"),
    [
        ("Learner.build", "_make_module"),
        ("Learner.update", "_update"),
        ("Learner.update", "_weights_seq_no"),
        ("Learner.set_state", "_weights_seq_no"),
        ("TorchLearner.build", "_device"),
        ("TorchLearner.build", "_make_modules_ddp_if_necessary"),
    ],
)
def test_a_learner_calls_our_hooks(caller, name):
    from ray.rllib.core.learner.torch import torch_learner

    kind, method = caller.split(".")
    assert name in inspect.unwrap(getattr(getattr(torch_learner, kind), method)).__code__.co_names


def test_train_says_when_it_could_not_start_its_workers():
    from ray.train import ControllerError
    from ray.train.v2._internal import exceptions

    causes = (
        exceptions.WorkerGroupStartupTimeoutError(2),
        exceptions.WorkerGroupStartupFailedError(),
    )
    found = [ray_private.why_no_start(ControllerError(one)) for one in (*causes, ValueError())]
    assert found == ["no room", "lost", None]
