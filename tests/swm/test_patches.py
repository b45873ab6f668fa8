"""The SAE's batches where the features are too large to read at random."""

import numpy as np
import pytest

from swm_ray.data.shards import Store, cut
from swm_ray.swm.jobs import patches
from swm_ray.swm.jobs.sae import SaeTask
from swm_ray.swm.settings import SaeConfig
from swm_ray.training.objective import Workers

FRAMES = np.r_[0:20:2, 40:60]  # none in the second shard


@pytest.fixture
def task(tmp_path, monkeypatch):
    """Each token holds its frame's number and its patch's."""
    monkeypatch.setattr(patches, "_BLOCK_BYTES", 16)
    tokens = np.stack(np.mgrid[:60, :5], axis=2).astype(np.float16)
    features, sample = (Store(tmp_path / name, cut(60, 20)) for name in "fs")
    for shard in range(3):
        with features.write(shard) as writer:
            writer.append("tokens", tokens[20 * shard : 20 * shard + 20])
    shuffle = patches.ShufflePatches(features, FRAMES, sample, 0).prepare(None)
    for shard in range(3):
        shuffle(shard)
    return lambda: SaeTask(SaeConfig(batch=50), 0, features, None, FRAMES, FRAMES, sample)


def test_every_training_patch_is_drawn_about_as_often_and_no_other(task):
    drawn = task().read(range(600), Workers()).tokens.numpy()
    kinds, counts = np.unique(drawn, axis=0, return_counts=True)
    assert kinds.tolist() == [[frame, patch] for frame in FRAMES for patch in range(5)]
    assert 150 < counts.min() <= counts.max() < 250


def test_a_batch_depends_on_its_step_alone(task):
    whole, resumed = task(), task()
    batches = [whole.batch(step, Workers()).tokens for step in range(12)]
    for step in (*range(7, 12), 0, 11, 5):
        assert resumed.batch(step, Workers()).tokens.equal(batches[step])


def test_a_batch_of_views_holds_patches_from_all_over_the_frames(tmp_path):
    views = Store(tmp_path, cut(30, 30))
    with views.write(0) as writer:
        writer.append("tokens", np.float16(np.mgrid[:30, :50, :2, :400][1]))
    batch = patches.BlockReader(views, 640, lambda name: np.random.default_rng(0)).read(
        0, slice(10)
    )
    assert batch.shape == (10, 2, 400)
    assert np.ptp(batch) > 20
