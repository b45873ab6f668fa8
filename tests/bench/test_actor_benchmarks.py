import json
import socket

import pytest
import torch

QUICK = ("--preset", "smoke", "--repeats", 1, "--device", "cpu", "--profile", "--json")


@pytest.fixture(autouse=True)
def threads():
    """A benchmark sets them for the rest of its process."""
    before = torch.get_num_threads()
    yield
    torch.set_num_threads(before)


def benchmark(cli, name):
    ending = cli("bench", name, *QUICK)
    assert ending.status == 0, ending.err
    record = json.loads(ending.out)
    return record, {name: timing["median"] for name, timing in record["timings"].items()}


@pytest.mark.slow
def test_encode_gives_the_actors_and_timm_the_same_frames(cli, cluster):
    record, seconds = benchmark(cli, "encode")
    assert record["speedup"] == seconds["wall_28px_timm"] / seconds["wall_28px_actors"]
    frames, ours = record["sizes"]["wall_28px_frames"], record["timings"]["wall_28px_actors"]
    assert frames == 4 * 6 * record["host"]["threads"]
    # Twelve blocks of twelve 384 x 384 matrices, on four patches and a class token.
    assert ours["flops"] == pytest.approx(frames * 5 * 2 * 144 * 384**2, rel=0.02)
    assert any("linear" in name for name in ours["profile"])


@pytest.mark.slow
def test_scale_reports_its_slowest_stage_and_the_share_of_reading(cli, cluster):
    record, seconds = benchmark(cli, "scale")
    ratios = {
        f"{stage}_speedup": seconds[f"{stage}_one_worker"] / seconds[f"{stage}_two_workers"]
        for stage in ("collect", "encode", "evaluate")
    }
    shares = {
        f"{task}_reading_share": seconds[f"{task}_reading"] / seconds[f"{task}_steps"]
        for task in ("sae", "dynamics")
    }
    shares["cold_sae_share_of_sequential"] = (
        seconds["sequential_gigabyte"] / seconds["cold_sae_gigabyte"]
    )
    assert record["figures"] == ratios | shares
    assert record["speedup"] == min(ratios.values())
    assert any("zlib" in name for name in record["timings"]["collect_one_worker"]["profile"])


def test_scale_refuses_a_single_cpu(cli, monkeypatch):
    monkeypatch.setattr("os.sched_getaffinity", lambda process: {0}, raising=False)
    ending = cli("bench", "scale", "--device", "cpu")
    assert (ending.status, "may use only 1" in ending.err) == (2, True), ending.err


def test_another_machines_cluster_is_refused(cli, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as server:
        monkeypatch.setenv("RAY_ADDRESS", f"127.0.0.1:{server.getsockname()[1]}")
        assert "this machine's own cores" in cli("bench", "encode").err
