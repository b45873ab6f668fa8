"""Lines for the person who is watching. Standard output is kept for results."""

import sys


def notice(message: str) -> None:
    print(message, file=sys.stderr, flush=True)
