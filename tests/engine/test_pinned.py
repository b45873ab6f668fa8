"""A change to these keys or numbers needs a new `revision` of the stage that it comes from."""

import pytest

from swm_ray.config.resolve import resolve
from swm_ray.engine.inputs import run_keys
from swm_ray.engine.keys import stages_of
from swm_ray.storage.run_folder import RunFolder

KEYS = {
    "swm": {
        "collect": "094790680bc9962b",
        "encode": "732663f3660f0818",
        "sae": "5e6bf9b9e2e9f526",
        "route": "a8485e1af8809afc",
        "dynamics": "b66407fc2de7674e",
        "plan": "e39063797cd8ce6f",
    },
    "dreamer": {"train": "762845364960b22f", "evaluate": "c36a0035a9432f4c"},
}
# Processors round differently, so results that hang on which candidate wins are left out.
SWM = {
    "data/contact": 0.2367,
    "sae/explained_variance": 0.9045,
    "sae/explained_variance_within_patch": 0.8880,
    "dynamics/loss": 1.3451,
    "dynamics/rollout_error": 0.8023,
    "plan/start_distance": 39.750,
    "plan/random_final_distance": 44.702,
    "plan/flops": 103683072,
}
DREAMER = {
    "train/updates": 21,
    "held_out/image_loss": 164.71,
    "held_out/reward_loss": 5.2603,
    "held_out/atc_loss": 3.8656,
}


@pytest.mark.parametrize("method", KEYS)
def test_the_stage_keys_of_the_smoke_preset(method, tmp_path):
    config = resolve(settings=[("method", method), ("preset", "smoke")])
    keys = run_keys(RunFolder(tmp_path), config, {})
    assert {stage: keys.output(stage) for stage in stages_of(config)} == KEYS[method]


def test_the_numbers_of_swms_smoke_run(smoke_run):
    metrics = RunFolder(smoke_run).metrics()
    assert {name: metrics[name] for name in SWM} == pytest.approx(SWM, rel=5e-3)


@pytest.mark.slow
def test_the_numbers_of_dreamers_smoke_run(cli, cluster, tmp_path):
    assert cli("train", "dreamer", "--preset", "smoke", "--out", tmp_path / "run").status == 0
    metrics = RunFolder(tmp_path / "run").metrics()
    assert {name: metrics[name] for name in DREAMER} == pytest.approx(DREAMER, rel=5e-3)
