"""Keys that came after the first release, so that a new key changes nothing for older runs.

Each is listed with the value under which the product works as it did without the key. That value
is also the key's default in the schema, which stored configs and weights fall back on. Presets may
choose another. Keys under `runtime` reach no hash, and need no entry.
"""

from typing import Any

from swm_ray.config.methods import RunConfig

ADDED: dict[str, dict[str, Any]] = {"swm": {}, "dreamer": {}}


def telling_settings(config: RunConfig) -> dict[str, Any]:
    """All values under their dotted keys, but for added keys that leave things as they were."""
    added = ADDED[config.method]
    return {k: v for k, v in config.flat().items() if k not in added or v != added[k]}
