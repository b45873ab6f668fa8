"""What is remembered for one user, outside every folder that is made to be shared."""

import os
from contextlib import suppress
from pathlib import Path


def recall(kind: str, name: str) -> str | None:
    try:
        return (_folder() / kind / name).read_text("utf-8")
    except OSError:
        return None


def remember(kind: str, name: str, text: str) -> None:
    """Under a read-only home nothing is kept, and a later command asks for it again."""
    if recall(kind, name) != text:
        with suppress(OSError):
            _folder().mkdir(0o700, parents=True, exist_ok=True)
            (_folder() / kind).mkdir(exist_ok=True)
            (_folder() / kind / name).write_text(text, "utf-8")


def _folder() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state", "swm_ray")
