"""A worker that holds a GPU uses it or fails, and results name the devices that were used."""

import json
import os
import shutil
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
import ray

from swm_ray import InputError
from swm_ray.cluster.pool import ActorPool
from swm_ray.cluster.resources import Loan, Node, Resources, WorkerSpec
from swm_ray.config.resolve import resolve
from swm_ray.dreamer.workers import dreamer_workers
from swm_ray.storage.bundle import MANIFEST
from swm_ray.storage.files import read_json, write_json

pytestmark = pytest.mark.usefixtures("cluster")


def test_a_learner_in_an_actor_that_asked_ray_for_no_gpu_is_given_the_lent_one():
    config = resolve(settings=[("method", "dreamer"), ("preset", "smoke")])
    shape = dreamer_workers(Resources([Node(1, 1)], config.runtime, Loan("node", "3")))

    def outcomes():
        from unittest.mock import patch

        import torch

        from swm_ray.dreamer.rllib.learner import DreamerLearner
        from swm_ray.dreamer.rllib.trainer import rllib_config
        from swm_ray.errors import RunError

        class Asked(DreamerLearner):
            def _map_module_to_device(self, module):
                raise RunError(str(self.device))

        built = rllib_config(config, shape).learners(learner_class=Asked)
        image = gym.spaces.Dict(image=gym.spaces.Box(0, 255, (16, 16, 3), np.uint8))
        for usable in (True, False):
            claims = {"is_available": lambda usable=usable: usable, "current_device": lambda: 0}
            with patch.multiple(torch.cuda, **claims):
                try:
                    built.build_learner(spaces={"default_policy": (image, gym.spaces.Discrete(3))})
                except RunError as error:
                    yield str(error)

    task = ray.remote(num_cpus=0, max_calls=1)(lambda: list(outcomes()))
    given, refusal = ray.get(task.remote())
    assert given == "cuda:0"
    assert "torch cannot use it" in refusal


def test_an_actor_starts_with_the_lent_gpu_alone_in_sight(tmp_path):
    def prepare(shape):
        return lambda item: (tmp_path / "seen").write_text(os.environ["CUDA_VISIBLE_DEVICES"])

    pool, loan = ActorPool(0), Loan(ray.get_runtime_context().get_node_id(), "3")
    try:
        list(pool.run(SimpleNamespace(prepare=prepare), [0], WorkerSpec(1, 1, True, loan)))
    finally:
        pool.release()
    assert (tmp_path / "seen").read_text() == "3"


def test_the_old_way_to_ask_rllib_for_a_gpu_is_refused():
    from swm_ray.rllib import DreamerATCConfig

    with pytest.raises(InputError, match="num_gpus_per_learner"):
        DreamerATCConfig().environment("catch").resources(num_gpus=1).validate()


@pytest.mark.slow
def test_a_stage_from_the_cache_reports_the_device_that_made_it(cli, smoke_run, tmp_path):
    found = json.loads((smoke_run / "results.json").read_text())
    stages = ("collect", "encode", "sae", "route", "dynamics", "plan")
    assert (found["device"], found["devices"]) == ("cpu", dict.fromkeys(stages, "cpu"))

    (features,) = smoke_run.parent.glob("*/features")
    cache = shutil.copytree(features.parent, tmp_path / features.parent.name)
    for path in cache.glob(f"features/*/*/{MANIFEST}"):
        write_json(path, read_json(path) | {"device": "H100"}, sealed=True)
    for path in cache.glob(f"sae/*/steps-*/{MANIFEST}"):
        write_json(path, {k: v for k, v in read_json(path).items() if k != "device"}, sealed=True)
    assert cli("train", "swm", "--preset", "smoke", "--out", tmp_path / "run").status == 0
    devices = json.loads((tmp_path / "run/results.json").read_text())["devices"]
    assert (devices["encode"], "sae" in devices, devices["plan"]) == ("H100", False, "cpu")
