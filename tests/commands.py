"""The product's command as a process of its own, and all that descends from it."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

PATIENCE = 900  # seconds. It only keeps a broken test from waiting for ever
ONE_CPU = {"RAY_OVERRIDE_RESOURCES": '{"CPU": 1}'}  # for a Ray that the command starts


class Process(NamedTuple):
    id: int
    born: str  # tells it from a later one with the same id
    parent: int
    session: int
    name: str

    def send(self, number):
        if self[:2] in {process[:2] for process in living([self.id])}:
            with suppress(ProcessLookupError):
                os.kill(self.id, number)


def living(ids=None):
    found = []
    for number in ids or filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError):
            head, _, rest = Path(f"/proc/{number}/stat").read_text().rpartition(")")
            state, parent, _, session, *more = rest.split()
            if state != "Z":
                name = head.partition("(")[2]
                found.append(Process(int(number), more[15], int(parent), int(session), name))
    return found


def descendants(ancestor):
    everyone, found, parents = living(), [], {ancestor}
    while children := [process for process in everyone if process.parent in parents]:
        found, parents = found + children, {child.id for child in children}
    return found


def wait_for(condition, pause=0.02):
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert time.monotonic() < deadline, condition
        time.sleep(pause)
    return found


def heed_ctrl_c():
    """A shell's background job ignores Ctrl-C, and would pass that on."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


class Command:
    """It has a session of its own, by which its orphans are still known."""

    def __init__(self, *words, env=None, through=()):
        self._log, self._seen = tempfile.TemporaryFile(), set()  # noqa: SIM115
        self.process = subprocess.Popen(
            [*map(str, through), sys.executable, "-m", "swm_ray", *map(str, words)],
            stdout=self._log,
            stderr=self._log,
            env=os.environ | ONE_CPU | (env or {}),
            start_new_session=True,
            preexec_fn=heed_ctrl_c,
        )

    def __enter__(self):
        return self

    def __exit__(self, *error):
        for process in self.family():
            process.send(signal.SIGKILL)
        self.process.wait()

    @property
    def log(self):
        return os.pread(self._log.fileno(), 2**24, 0).decode(errors="replace")

    def family(self):
        """Its own process, and those of its descendants that are alive."""
        if self.process.poll() is None:
            self._seen |= {process[:2] for process in descendants(self.process.pid)}
        return [p for p in living() if p.session == self.process.pid or p[:2] in self._seen]

    def until(self, condition):
        """Waits for a condition, or for a text in the log, while the command runs."""

        def holds():
            assert self.process.poll() is None, self.log
            return condition in self.log if isinstance(condition, str) else condition()

        return wait_for(holds)

    def end(self, grace=120):
        """The exit status, once no process of the command is left."""
        self.family()
        status, deadline = self.process.wait(PATIENCE), time.monotonic() + grace
        while left := self.family():
            assert time.monotonic() < deadline, left
            time.sleep(0.2)
        return status


def completed(*words, **options):
    """The log of a command that has to succeed."""
    with Command(*words, **options) as command:
        assert command.end() == 0, command.log
        return command.log


def leftovers(folder):
    """Apart from those of episodes, which `evaluate` may be writing at any time."""
    found = (path.relative_to(folder) for path in folder.rglob(".partial-*"))
    return [path for path in found if "evaluations" not in path.parts]


def newest_step(folder, pattern):
    """Of the whole checkpoints under a pattern such as `resume/*`."""
    found = folder.glob(f"{pattern}/checkpoints/[0-9]*")
    return max((int(path.name) for path in found), default=0)
