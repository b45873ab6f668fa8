"""Lines for the person who is watching. Standard output is kept for results."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_SHORTEST_SECRET = 4  # a shorter one would blank out parts of ordinary words
_secrets: set[str] = set()
_relays: list[Callable[[str], object]] = []


def conceal(secret: str) -> None:
    """Keep it out of every later notice, where a library's or a user's error may quote it."""
    if len(secret) >= _SHORTEST_SECRET:
        _secrets.update((secret, repr(secret)[1:-1]))


def redacted(text: str) -> str:
    for secret in sorted(_secrets, key=len, reverse=True):
        text = text.replace(secret, "***")
    return text


def notice(message: str) -> None:
    print(redacted(message), file=sys.stderr, flush=True)
    for relay in _relays:
        relay(redacted(message))


@contextmanager
def relayed(send: Callable[[str], object]) -> Iterator[None]:
    """For a worker, whose own output nobody watches."""
    _relays.append(send)
    try:
        yield
    finally:
        _relays.remove(send)


def counted(count: float, noun: str) -> str:
    """As in "1 CPU", "0.5 GPUs" and "1,200 episodes"."""
    return f"{count:,.10g} {noun}{'' if count == 1 else 's'}"
