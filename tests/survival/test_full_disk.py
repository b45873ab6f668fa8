"""A disk that takes no more ends a command with one line, and damages nothing."""

import os
import re
import resource
import shutil
import subprocess
import threading
from contextlib import contextmanager, suppress

import numpy as np
import pytest
import torch
from commands import leftovers, newest_step, wait_for
from toy_backbone import write_tiny_backbone

from swm_ray.config.resolve import resolve
from swm_ray.storage.files import DiskFullError
from swm_ray.training.tensors import load_tensors, save_tensors

ALWAYS = "runtime.checkpoint_seconds=1e-6"


@contextmanager
def files_of_at_most(size):
    soft, hard = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, hard))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, (soft, hard))


def test_weights_that_do_not_fit_are_named_and_leave_nothing(tmp_path):
    with (
        pytest.raises(DiskFullError, match=f"^{tmp_path}/weights: cannot be written: File too"),
        files_of_at_most(1000),
    ):
        save_tensors(tmp_path / "weights", {"large": torch.zeros(1000)})
    assert not list(tmp_path.iterdir())


def test_a_dreamer_checkpoint_that_does_not_fit_leaves_the_one_before(frozen, start_trainer):
    run = frozen / "dreamer"
    trainer, _ = start_trainer(
        run, resolve(file=run / "config.yaml", settings=[("train.steps", 1101)])
    )
    with pytest.raises(DiskFullError, match=r"checkpoints/0+1101: cannot"), files_of_at_most(5000):
        trainer.advance()
    assert (trainer.lineage.checkpoint_steps(), leftovers(run)) == ([1100], [])


class Disk:
    def __init__(self, path):
        self.path, self._ballast = path, path / "ballast"

    def leave(self, room):
        self.clear()
        with suppress(OSError), self._ballast.open("wb", buffering=0) as file:
            while shutil.disk_usage(self.path).free > room:
                file.write(bytes(max(4096, (shutil.disk_usage(self.path).free - room) // 2)))

    def clear(self):
        self._ballast.unlink(missing_ok=True)

    @contextmanager
    def filling(self, condition):
        """From the moment of a condition on, it takes whatever room there is or becomes free."""
        done = threading.Event()

        def fill():
            wait_for(lambda: done.is_set() or condition())
            with self._ballast.open("ab", buffering=0) as file:
                while not done.wait(0.002):
                    with suppress(OSError):
                        file.write(bytes(shutil.disk_usage(self.path).free))

        (thread := threading.Thread(target=fill)).start()
        try:
            yield
        finally:
            done.set()
            thread.join()
            self.clear()


@pytest.fixture
def disk(tmp_path):
    (path := tmp_path / "disk").mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=24m", "none", path]
    if os.geteuid() or subprocess.run(mount).returncode:
        pytest.skip("a small disk cannot be mounted here")
    yield Disk(path)
    subprocess.run(["umount", "--lazy", path], check=True)


def refused_place(ending, disk):
    """What the one line of the error names."""
    assert (ending.status, "Traceback" in ending.err) == (1, False), ending.err
    line = rf"(?m)^error: {disk.path}/(.*): cannot be written: No space left on device. .*\n\Z"
    found = re.search(line, ending.err)
    assert found, ending.err
    return found[1]


@pytest.mark.slow
def test_swm_goes_on_after_the_disk_was_full_at_each_kind_of_write(
    cli, cluster, disk, tmp_path, monkeypatch
):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "nonesuch://")
    settings = (*write_tiny_backbone(tmp_path / "tiny.safetensors"), ALWAYS, "dynamics.steps=200")
    words = (
        "train",
        "--preset",
        "smoke",
        "--out",
        disk.path / "run",
        "runtime.workers=1",
        *settings,
    )

    def with_room(room):
        disk.leave(room)
        place = refused_place(cli(*words), disk)
        disk.clear()
        return place

    assert with_room(0) == "run/state.json"
    assert with_room(30_000) == "run/report.html"
    # The growing page would be the first to meet every full disk below.
    monkeypatch.setattr("swm_ray.engine.pipeline.show_progress", lambda *_, **__: None)
    assert with_room(30_000).startswith("swm_cache/episodes/")
    assert cli(*words, "--until", "collect").status == 0
    assert with_room(100_000) == "run/weights/backbone"
    with disk.filling(lambda: newest_step(disk.path, "swm_cache/dynamics/*") > 5):
        ending = cli(*words)
    assert refused_place(ending, disk).startswith(("swm_cache/dynamics/", "run/state.json"))
    kept = newest_step(disk.path, "swm_cache/dynamics/*")
    assert load_tensors(max(disk.path.glob("swm_cache/dynamics/*/checkpoints/[0-9]*")))
    assert f"dynamics: resuming from update {kept}" in cli(*words, "--until", "dynamics").err
    assert with_room(20_000).startswith("run/evaluations/")
    assert cli(*words).status == 0
    (disk.path / "run/report.html").unlink()
    assert with_room(20_000) == "run/report.html"
    assert cli(*words).status == 0
    assert not leftovers(disk.path)


@pytest.mark.slow
@pytest.mark.parametrize("verb", ["train", "tune"])
def test_dreamer_and_a_sweep_go_on_after_their_disk_and_mlflows_was_full(
    cli, cluster, disk, tmp_path, verb
):
    (spec := tmp_path / "spec.yaml").write_text("method: dreamer")
    words = (verb, spec if verb == "tune" else "dreamer", "--out", disk.path / "out")
    words += ("--preset", "smoke", ALWAYS, "train.steps=600", "runtime.retries=1")
    resume = "out/resume/*" if verb == "train" else "out/*/resume/*"
    with disk.filling(lambda: newest_step(disk.path, resume)):
        ending = cli(*words)
    assert refused_place(ending, disk).startswith("out")
    kept = newest_step(disk.path, resume)
    ending = cli(*words)
    assert ending.status == 0, ending.err
    logs = "".join(log.read_text() for log in disk.path.glob("out/logs/*"))
    assert f"resuming from agent step {kept}" in ending.err + logs
    assert "MLflow" not in ending.err
    assert not leftovers(disk.path)


@pytest.mark.slow
def test_an_import_and_a_comparison_name_a_full_disk(cli, disk, frozen, tmp_path):
    frames = np.random.default_rng(0).integers(256, size=(9, 64, 64, 3), dtype=np.uint8)
    (source := tmp_path / "takes").mkdir()
    for name in "ab":
        np.savez(source / f"{name}.npz", image=frames, action=np.float32([[0.5], [-0.5]] * 4))
    disk.leave(10_000)
    assert (
        refused_place(cli("dataset", "import", source, "--out", disk.path / "set"), disk) == "set"
    )
    ending = cli("compare", frozen / "dreamer", "--out", disk.path / "table")
    assert refused_place(ending, disk).startswith("table/")
    assert not leftovers(disk.path)
