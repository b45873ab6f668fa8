"""Lines for the person who is watching. Standard output is kept for results."""

import sys


def notice(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def counted(count: float, noun: str) -> str:
    """As in "1 CPU", "0.5 GPUs" and "1,200 episodes"."""
    return f"{count:,.10g} {noun}{'' if count == 1 else 's'}"
