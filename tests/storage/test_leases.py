"""One command at a time in a bucket's folder."""

import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from swm_ray.data.shards import Store
from swm_ray.engine import sharing
from swm_ray.errors import InputError, RunError
from swm_ray.storage import leases
from swm_ray.storage.downloads import download
from swm_ray.storage.folders import held
from swm_ray.storage.locks import Lock


def age_claims(s3, bucket):
    objects = s3.buckets[bucket.name]
    objects.update({key: (content, at - 60) for key, (content, at) in objects.items()})


@pytest.fixture
def seldom_renewed(monkeypatch):
    monkeypatch.setattr(leases.Lease, "_keep", lambda *_: None)
    monkeypatch.setattr(leases, "LEASE_SECONDS", 1.5)


def test_a_second_command_is_refused_until_the_first_ends(bucket, monkeypatch):
    monkeypatch.setattr(leases, "_RENEWALS", 200)
    with held(bucket / "run"):
        with pytest.raises(InputError, match="another command is working"), held(bucket / "run"):
            pass
        with held(bucket / "run-2"):
            pass
    with held(bucket / "run"):
        assert len((bucket / "run").files()) == 1


def test_rivals_never_hold_it_together(bucket, monkeypatch):
    monkeypatch.setattr(leases, "_RENEWALS", 100)
    inside = []

    def enter(number):
        (lock := Lock(bucket / ".lock")).acquire()
        inside.append(number)
        time.sleep(0.02)
        together = len(inside)
        inside.remove(number)
        lock.release()
        return together

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(enter, range(12))) == [1] * 12


def test_a_dead_owners_lease_runs_out(bucket, monkeypatch, capsys):
    monkeypatch.setattr(leases, "LEASE_SECONDS", 2)
    (dead := bucket / "run/.lock.lease/dead").write_bytes(b"")
    began = time.monotonic()
    with held(bucket / "run"):
        assert not dead.exists()
        assert time.monotonic() - began > 1


@pytest.mark.parametrize("taken_over", [False, True])
def test_an_owner_that_was_out_of_touch_goes_on_only_if_nobody_came(
    s3, bucket, seldom_renewed, taken_over
):
    first = leases.Lease(bucket / "run/.lock", guarded=bucket / "run")
    assert first.acquire(0, outlast_dead=False)
    age_claims(s3, bucket)
    if taken_over:
        with held(bucket / "run"):
            pass
    first._renewed -= 60
    if taken_over:
        with pytest.raises(RunError, match="another command took it over"):
            (bucket / "run/state.json").write_bytes(b"stale")
    else:
        (bucket / "run/state.json").write_bytes(b"fresh")
        assert not Lock(bucket / "run/.lock").acquire(0)
    (bucket / "run-2/state.json").write_bytes(b"another's")
    first.release()
    assert (bucket / "run/state.json").exists() != taken_over


def test_after_an_outage_a_live_holder_has_time_to_renew(s3, bucket, seldom_renewed):
    assert Lock(bucket / ".lock").acquire(0)
    age_claims(s3, bucket)
    assert not Lock(bucket / ".lock").acquire(0)


def test_a_copy_of_a_held_folder_can_be_held_on_a_disk(bucket, tmp_path):
    with held(bucket / "run"):
        download(bucket / "run", tmp_path)
    with held(tmp_path):
        assert (tmp_path / ".lock.lease").is_dir()


def test_shards_are_taken_over_however_many_dead_leases_lie_between_two_looks(
    s3, bucket, seldom_renewed, monkeypatch
):
    monkeypatch.setattr(sharing, "_PATIENCE_SECONDS", 0)
    store, made = Store(bucket / "store", [range(1)]), []
    assert Lock(store.root / ".locks" / store.path(0).name).acquire(0)
    age_claims(s3, bucket)
    make = sharing.Shared(SimpleNamespace(prepare=lambda shape: made.append), store).prepare(None)
    assert not make(0)
    leases._watched.clear()  # as after a round of the other shards
    assert (make(0), made) == (True, [0])
