"""Every random stream is named, so that no result depends on which worker drew it."""

import hashlib


def derive_seed(seed: int, *path: str | int) -> int:
    """A 63-bit seed for one stream, such as `derive_seed(0, "episode", 17)`."""
    digest = hashlib.sha256("/".join(map(str, (seed, *path))).encode()).digest()
    return int.from_bytes(digest[:8], "big") >> 1
