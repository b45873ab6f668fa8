"""A page in headless Chromium, with no name resolution."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
FLAGS = (
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--window-size=1280,800",
    "--enable-logging=stderr",
    "--dump-dom",
    *(["--no-sandbox"] if os.geteuid() == 0 else []),
)

needs_browser = pytest.mark.skipif(not CHROMIUM, reason="chromium is not installed")


def visit(page, script, scratch):
    """What a function's body returns once the page has loaded, and the console's lines."""
    answer = f"document.body.dataset.answer = JSON.stringify((() => {{ {script} }})())"
    copy = scratch / "page.html"
    copy.write_text(f"{page.read_text()}<script>onload = () => {{ {answer} }}</script>")
    command = [CHROMIUM, *FLAGS, f"--user-data-dir={scratch / 'profile'}", copy.as_uri()]
    ended = subprocess.run(command, capture_output=True, text=True, check=True, timeout=300)
    found = re.search(r'<body data-answer="(.*?)"', ended.stdout)
    console = [line for line in ended.stderr.splitlines() if "CONSOLE" in line]
    return found and json.loads(html.unescape(found[1])), console
