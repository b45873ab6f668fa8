"""Keeping the credentials of the tracking server out of all that is printed or stored."""

import logging
import os
import re
from urllib.parse import quote, unquote


def without_secrets(text: str) -> str:
    """Libraries quote, unquote and split a URL, so each word of each form of a secret is hidden."""
    forms = {
        form
        for secret in _secrets()
        for form in (secret, unquote(secret), quote(os.fsencode(unquote(secret)), safe=""))
    }
    hidden = forms.union(*(re.findall(r"[^\W_]+", form) for form in forms))
    if not hidden:
        return text
    either = "|".join(map(re.escape, sorted(hidden, key=len, reverse=True)))
    return re.sub(rf"(?i)(?<![a-z0-9])(?:{either})(?![a-z0-9])", "***", text)


def hide_secrets(record: logging.LogRecord) -> bool:
    """A filter for libraries' logs."""
    record.msg, record.args = without_secrets(logging.Formatter().format(record)), None
    record.exc_info = record.exc_text = None
    return True


def _secrets() -> list[str]:
    """`urlsplit` would cut a password at a `/`, `?` or `#` that its owner did not escape."""
    address = os.environ.get("MLFLOW_TRACKING_URI", "").split("://", 1)[-1]
    login = "" if address.startswith("/") else address.rpartition("@")[0]
    query = address.partition("?")[2].split("&")
    user, _, password = login.partition(":")
    found = [password or user, *(pair.split("=", 1)[-1] for pair in query)]
    found += [os.environ.get(f"MLFLOW_TRACKING_{name}", "") for name in ("PASSWORD", "TOKEN")]
    return [secret for secret in found if secret]
