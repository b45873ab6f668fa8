"""Names and messages from users' files, made fit to be matched and printed."""

import re
import unicodedata

_COLOUR_CODES = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_UNSEEN = re.compile(
    "[\x00-\x08\x0e-\x1b\x7f-\x84\x86-\x9f\u200b\u200e\u200f\u202a-\u202e\u2066-\u2069"
    "\ud800-\udfff\ufeff\ufffe\uffff]"
)


def label(text: str) -> str:
    """One line with composed accents, and nothing that would steer a terminal."""
    visible = _UNSEEN.sub("", _COLOUR_CODES.sub("", text))
    return unicodedata.normalize("NFC", " ".join(visible.split()))


def label_key(text: str) -> str:
    """Equal for labels that differ only in letter case or width."""
    return unicodedata.normalize("NFKC", text).casefold()
