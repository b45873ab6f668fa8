"""Requests to an object store, which are repeated until it answers."""

import math
import os
import random
import re
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import ContextVar
from datetime import timedelta
from functools import cache, partial
from typing import Any, Literal, NamedTuple, TypeVar
from urllib.parse import urlsplit

from swm_ray.errors import InputError, RunError
from swm_ray.log import conceal, notice, redacted

OUTAGE_SECONDS = 900.0
_ANNOUNCED_SECONDS = 10
_RENEWAL_SECONDS = 20  # for which a key that has worked may be refused, as it is being replaced
_LONGEST_PAUSE = 3.0
_AT_ONCE = 32
_SECRETS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
_DENIED = re.compile(
    "ACCESS_DENIED|INVALID_ACCESS_KEY|SIGNATURE_DOES_NOT_MATCH|HTTP status 40[013]|"
    "PERMISSION_DENIED|UNAUTHENTICATED"
)
_CREDENTIALS = {
    "s3": "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, AWS_PROFILE, or the machine's role",
    "gs": "GOOGLE_APPLICATION_CREDENTIALS, or the machine's service account",
}

Item = TypeVar("Item")
Answer = TypeVar("Answer")
Access = Literal["read", "write"]

_granted: set[tuple["Bucket", Access]] = set()
_announcing = threading.Lock()
# Python waits for helper threads at its exit, so they must not sit out an outage after Ctrl-C.
_given_up: ContextVar[threading.Event] = ContextVar("given_up")
_NEVER = threading.Event()


class OutageError(RunError):
    """It says nothing about a file, so nothing may be taken for missing or damaged."""


class Bucket(NamedTuple):
    scheme: str
    name: str

    def __str__(self) -> str:
        return f"{self.scheme}://{self.name}"

    def ask(
        self,
        access: Access,
        request: Callable[[Any], Answer],
        seconds: float | None = None,
    ) -> Answer:
        """`request` gets Arrow's file system."""
        began, pause, announces = time.monotonic(), 0.1, False
        refused_since = math.inf
        try:
            while True:
                try:
                    answer = request(_file_system(self))
                except FileNotFoundError:
                    raise
                except OSError as error:
                    cause, waited = _cause(error), (now := time.monotonic()) - began
                    refused_since = min(refused_since, now) if is_refusal(error) else math.inf
                    renewing = (self, access) in _granted and now - refused_since < _RENEWAL_SECONDS
                    if is_refusal(error) and not renewing:
                        raise InputError(
                            f"{self}: refuses to let you {access}. "
                            f"Check {_CREDENTIALS[self.scheme]}. {cause}"
                        ) from None
                    if waited >= (OUTAGE_SECONDS if seconds is None else seconds):
                        raise OutageError(f"{self}: does not answer. {cause}") from None
                    if waited > _ANNOUNCED_SECONDS and _announcing.acquire(blocking=False):
                        announces = True
                        notice(f"Waiting for {self}, which does not answer. {cause}")
                    if _given_up.get(_NEVER).wait(random.SystemRandom().uniform(pause / 2, pause)):
                        raise OutageError(f"{self}: {cause}") from None
                    pause = min(2 * pause, _LONGEST_PAUSE)
                else:
                    _granted.add((self, access))
                    return answer
        finally:
            if announces:
                _announcing.release()


def side_by_side(work: Callable[[Item], Answer], items: Iterable[Item]) -> list[Answer]:
    """A request takes milliseconds however small it is, and one core hashes slowly."""
    given_up = threading.Event()
    threads = ThreadPoolExecutor(_AT_ONCE, initializer=partial(_given_up.set, given_up))
    try:
        return list(threads.map(work, items))
    finally:
        given_up.set()
        threads.shutdown(wait=False, cancel_futures=True)


def is_refusal(error: OSError) -> bool:
    return bool(_DENIED.search(str(error)))


def _cause(error: OSError) -> str:
    """Arrow puts the key before the store's own words."""
    said = re.sub(r"^.*?(AWS Error|google::cloud::Status)", r"\1", str(error), flags=re.DOTALL)
    return " ".join(redacted(said).split())[:200]


@cache
def _file_system(bucket: Bucket) -> Any:
    from pyarrow import fs

    for name in _SECRETS:
        conceal(os.environ.get(name, ""))
    if bucket.scheme == "gs":
        emulator = _endpoint("STORAGE_EMULATOR_HOST")
        brief = timedelta(seconds=1)  # `ask` does the waiting
        return fs.GcsFileSystem(anonymous=bool(emulator), retry_time_limit=brief, **emulator)
    endpoint = _endpoint("AWS_ENDPOINT_URL_S3") or _endpoint("AWS_ENDPOINT_URL")
    region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
    if not endpoint:
        with suppress(OSError, ValueError):  # the first request then says what is wrong
            region = fs.resolve_s3_region(bucket.name)
    return fs.S3FileSystem(
        region=region or "us-east-1",
        allow_delayed_open=True,  # a small file is then one request
        connect_timeout=5,
        request_timeout=30,
        retry_strategy=fs.AwsStandardS3RetryStrategy(max_attempts=1),
        **endpoint,
    )


def _endpoint(variable: str) -> dict[str, str]:
    if not (given := os.environ.get(variable, "").strip()):
        return {}
    scheme, address, path, *_ = urlsplit(given)
    if scheme not in ("http", "https") or not address or "@" in given:
        raise InputError(f"{variable}: must look like https://HOST[:PORT], with no password in it")
    return {"scheme": scheme, "endpoint_override": address + path.rstrip("/")}
