import json
import subprocess
import sys

import pytest
import torch

from swm_ray.bench.results import Machine, Request
from swm_ray.bench.timing import Contender, race
from swm_ray.cli.main import main

ABSENT = ("ray", "mlflow", "gymnasium", "mujoco", "ale_py", "matplotlib")


def test_rivals_alternate_after_a_warm_up_and_their_flops_are_counted():
    calls, matrix = [], torch.ones(3, 3)
    rivals = {
        "ours": Contender(lambda: calls.append("ours") or matrix @ matrix),
        "theirs": Contender(lambda: calls.append("theirs"), lambda: matrix @ matrix @ matrix),
    }
    timings = race(rivals, Request("smoke", repeats=3), Machine("cpu", "", 1, 1.0))
    assert calls[-6:] == ["ours", "theirs"] * 3
    assert {*calls[:-6]} == {"ours", "theirs"}
    assert [(t.flops, len(t.seconds)) for t in timings.values()] == [(54, 3), (108, 3)]


def test_the_models_benchmarks_import_no_simulator_and_no_ray():
    script = f"import sys; sys.modules.update(dict.fromkeys({ABSENT}));"
    script += "import swm_ray.bench.plan, swm_ray.bench.sae"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.slow
def test_plan_and_sae_run_without_ray_and_report_ratios_of_their_medians():
    script = f"""
import sys
sys.modules.update(dict.fromkeys({ABSENT}))
from swm_ray.cli.main import main
for name in ("plan", "sae"):
    assert main(["bench", name, "--preset", "smoke", "--threads", "1", "--json"]) == 0
    print("=====")
assert main(["bench", "sae", "--preset", "smoke", "--threads", "1", "--profile"]) == 0
assert main(["bench", "scale"]) == 2
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    *records, table = done.stdout.split("=====")
    plan, sae = map(json.loads, records)

    def ratio(record, slow, fast):
        return record["timings"][slow]["median"] / record["timings"][fast]["median"]

    assert plan["speedup"] == ratio(plan, "dino_wm", "topk")
    assert plan["figures"]["dense_speedup"] == ratio(plan, "dino_wm", "dense")
    assert plan["figures"]["decision_speedup"] == ratio(plan, "vit_decision", "compact_decision")
    assert sae["speedup"] == min(ratio(sae, f"dense_k{k}", f"sparse_k{k}") for k in (32, 128))
    for timing in (*plan["timings"].values(), *sae["timings"].values()):
        assert timing["low"] <= timing["median"] <= timing["high"]
        assert timing["flops"] > 0 < timing["peak_share"]
    assert plan["timings"]["dense"]["flops"] < plan["timings"]["dino_wm"]["flops"]
    assert all(word in table for word in ("GFLOP/s", "speedup_k128", "aten::"))
    assert "Ray is not installed" in done.stderr


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["plam"], "Did you mean 'plan'"),
        (["plan", "--repeats", "0"], "--repeats must be from 1"),
        (["plan", "--threads", "-2"], "--threads must be from 1"),
        (["plan", "--preset", "big"], "invalid choice"),
    ],
)
def test_bad_arguments_are_refused(words, message, capsys):
    assert main(["bench", *words]) == 2
    assert message in capsys.readouterr().err
