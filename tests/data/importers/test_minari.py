import minari
import numpy as np
import pytest
from gymnasium import spaces
from minari.data_collector import EpisodeBuffer
from toy_datasets import assert_holds, frames_of, imported, refusal, smooth_takes, takes

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:minari")
STORAGES = ("hdf5", "arrow", "parquet")


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))

    def create(episodes, observe, observation_space, action_space, **options):
        buffers = [
            EpisodeBuffer(
                observations=observe(take),
                actions=take.actions[:-1],
                rewards=[0.0] * (len(take.frames) - 1),
                terminations=[False] * (len(take.frames) - 1),
                truncations=[False] * (len(take.frames) - 1),
                infos={"state": take.states},
            )
            for take in episodes
        ]
        return minari.create_dataset_from_buffers(
            "toy-v0",
            buffers,
            observation_space=observation_space,
            action_space=action_space,
            **options,
        )

    return create


@pytest.mark.parametrize("storage", STORAGES)
def test_dict_observations_and_declared_bounds(cli, write, tmp_path, storage):
    episodes = takes([3 + n % 4 for n in range(11)])
    write(
        episodes,
        lambda take: {"pixels": take.frames, "arm": {"proprio": take.proprio}},
        spaces.Dict(
            pixels=spaces.Box(0, 255, (16, 24, 3), np.uint8),
            arm=spaces.Dict(proprio=spaces.Box(-1, 1, (3,))),
        ),
        spaces.Box(np.float32([-1, -2]), np.float32([3, np.inf])),
        data_format=storage,
        jpeg_encoding=False,
    )
    dataset = imported(cli, tmp_path / "toy-v0")
    assert_holds(dataset, episodes)
    highest = max(take.actions[:-1, 1].max() for take in episodes)
    assert dataset.action_bounds == [[-1, -2], [3, highest]]
    assert (dataset.source, dataset.choices) == ("minari", None)


@pytest.mark.parametrize("storage", STORAGES[:2])
def test_jpeg_frames_and_discrete_actions_are_what_minari_reads(cli, write, tmp_path, storage):
    episodes = [t._replace(actions=np.arange(len(t.frames)) % 3 - 1) for t in smooth_takes()]
    episodes[2].frames[:] = 90  # equal JPEG sizes, which HDF5 storage keeps as a matrix
    theirs = write(
        episodes,
        lambda take: take.frames,
        spaces.Box(0, 255, (64, 96, 3), np.uint8),
        spaces.Discrete(4, start=-1),
        data_format=storage,
    )
    dataset = imported(cli, tmp_path / "toy-v0")
    assert (dataset.choices, dataset.action_bounds) == ([-1, 0, 1, 2], [[0] * 4, [1] * 4])
    assert dataset.episodes == 3
    for number, episode in enumerate(theirs.iterate_episodes()):
        np.testing.assert_array_equal(frames_of(dataset, number), episode.observations)
        stored = dataset.store.excerpt(number).actions
        np.testing.assert_array_equal(stored, np.eye(4)[episode.actions + 1])
    assert not np.array_equal(frames_of(dataset, 0), episodes[0].frames), "it was not lossy"


@pytest.mark.parametrize(("storage", "name"), [("hdf5", "episode_1"), ("arrow", "episode 1")])
def test_nan_actions_name_their_episode(cli, write, tmp_path, storage, name):
    episodes = takes()
    episodes[1].actions[7, 1] = np.nan
    pictures = spaces.Box(0, 255, (16, 24, 3), np.uint8)
    write(episodes, lambda t: t.frames, pictures, spaces.Box(-1, 1, (2,)), data_format=storage)
    assert f"{name}: 'actions' is NaN at step 7" in refusal(cli, tmp_path / "toy-v0")


def test_a_data_set_without_pictures_is_refused_with_its_keys(cli, write, tmp_path):
    write(takes(), lambda t: t.proprio, spaces.Box(-1, 1, (3,)), spaces.Box(-1, 1, (2,)))
    message = refusal(cli, tmp_path / "toy-v0")
    assert "has no pictures" in message
    assert "'observations' [3]" in message


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, np.int32, np.int64])
def test_a_types_largest_value_is_no_bound(cli, write, tmp_path, dtype):
    limits = (np.finfo if np.issubdtype(dtype, np.floating) else np.iinfo)(dtype)
    actions = np.array([[-2, 1], [3, 2], [0, 0]], dtype)
    write(
        [take._replace(actions=actions) for take in takes((3, 3))],
        lambda take: take.frames,
        spaces.Box(0, 255, (16, 24, 3), np.uint8),
        spaces.Box(np.array([limits.min, -5], dtype), np.full(2, limits.max, dtype), dtype=dtype),
    )
    assert imported(cli, tmp_path / "toy-v0").action_bounds == [[-2, -5], [3, 2]]
