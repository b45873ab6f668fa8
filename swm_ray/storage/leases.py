"""A lock in a bucket. It needs no conditional write, only that a listing shows each finished one.

A command writes a claim and then lists all claims. Of two that do so at once, at least one sees
the other and steps back. Ages are by the store's clock, so the machines' clocks play no part.
"""

import math
import random
import secrets
import threading
import time
from contextlib import suppress

from swm_ray.buckets.path import GUARDS, BucketPath
from swm_ray.buckets.service import OutageError
from swm_ray.errors import RunError
from swm_ray.log import notice

LEASE_SECONDS = 30.0
_RENEWALS = 10  # in that time
_GRACE = 1 / 3  # of it, for which a rival watches an old claim. Its holder may have met an outage

_watched: dict[tuple[BucketPath, float], tuple[float, float]] = {}  # the first and the last look


class LeaseLostError(RunError):
    pass


class Lease:
    def __init__(self, path: BucketPath, guarded: BucketPath | None) -> None:
        """Once the lease is lost, this process can no longer write under `guarded`."""
        # A copy of the folder on a disk must not have a folder in place of its lock file.
        self.path = self._claim = path.with_name(f"{path.name}.lease")
        self._guarded = guarded
        self._renewed, self._lost = -math.inf, False
        self._released, self._renewing = threading.Event(), threading.RLock()

    def acquire(self, seconds: float, outlast_dead: bool) -> bool:
        """With `outlast_dead`, it gives up only on a holder that it has seen renew its claim."""
        began, told = time.monotonic(), False
        first_seen: dict[str, float] = {}
        while rivals := self._try():
            alive = any(first_seen.setdefault(name, at) != at for name, at in rivals.items())
            waited = time.monotonic() - began
            if waited >= seconds and (alive or not outlast_dead):
                return False
            if outlast_dead and not (alive or told) and waited > LEASE_SECONDS / 4:
                told = True
                notice(f"Waiting up to {LEASE_SECONDS:g} s for a stopped command's lease to end")
            time.sleep(LEASE_SECONDS / _RENEWALS * random.SystemRandom().uniform(0.2, 0.6))
        self._lost, self._released = False, threading.Event()
        if self._guarded:
            GUARDS[self.confirm] = self._guarded
        threading.Thread(target=self._keep, args=[self._released], daemon=True).start()
        return True

    def release(self) -> None:
        self._released.set()
        GUARDS.pop(self.confirm, None)
        (
            leaving := threading.Thread(target=self._withdraw, args=[self._claim], daemon=True)
        ).start()
        leaving.join(LEASE_SECONDS / 4)  # if the store is down, the lease runs out instead

    def _withdraw(self, claim: BucketPath) -> None:
        with self._renewing, suppress(OutageError):
            claim.unlink(missing_ok=True, guarded=False)

    @property
    def _age(self) -> float:
        return time.monotonic() - self._renewed

    def _try(self) -> dict[str, float]:
        """When each live rival last wrote its claim. With none, the lease is ours."""
        self._claim, self._renewed = self.path / secrets.token_hex(8), time.monotonic()
        self._claim.write_bytes(b"", guarded=False)
        if rivals := self._rivals():
            self._claim.unlink(missing_ok=True, guarded=False)
        return rivals

    def _rivals(self) -> dict[str, float]:
        claims = {name: entry.changed for name, entry in self.path.files().items()}
        if (now := claims.pop(self._claim.name, None)) is None:
            return {"": time.monotonic()}  # a rival has deleted ours
        for name in [name for name, at in claims.items() if _ended(self.path / name, at, now)]:
            (self.path / name).unlink(missing_ok=True, guarded=False)
            del claims[name]
        return claims

    def _keep(self, released: threading.Event) -> None:
        while not (released.wait(LEASE_SECONDS / _RENEWALS) or self._lost):
            with self._renewing, suppress(OutageError):
                if not released.is_set():
                    self._renew()

    def _renew(self) -> None:
        """Whoever takes a lease over deletes the old claim, which is how its holder finds out."""
        self._lost = self._lost or not self._claim.is_file()
        if self._lost:
            return
        began = time.monotonic()
        self._claim.write_bytes(b"", guarded=False)
        if self._age > LEASE_SECONDS / 2:  # a rival may have come between the look and the write
            while self._rivals() and not self._lost:
                self._lost = time.monotonic() - began > LEASE_SECONDS / 2
                time.sleep(LEASE_SECONDS / 100)
        self._renewed = began

    def confirm(self) -> None:
        if self._age > LEASE_SECONDS / 2:
            with self._renewing:
                self._renew()
        if self._lost:
            raise LeaseLostError(
                f"{self._guarded}: another command took it over while this one was out of touch"
            )


def _ended(claim: BucketPath, written: float, store_now: float) -> bool:
    grace, now = _GRACE * LEASE_SECONDS, time.monotonic()
    if store_now - written <= LEASE_SECONDS - grace:
        return False
    first, last = _watched.get((claim, written), (now, now))
    first = first if now - last < grace else now
    _watched[claim, written] = first, now
    return now - first >= grace
