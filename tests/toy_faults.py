"""An environment for either method that goes wrong while a flag file exists."""

import ctypes
import os
import sys
import time
from pathlib import Path

from toy_envs import Slider


class Troubled(Slider):
    """The flag holds the kind of fault, and perhaps the word `once`.

    Each instance first takes `after` good steps. The driver's first check passes, unless `after`
    is negative.
    """

    def __init__(self, flag, after=0, split="train"):
        super().__init__(ends_after=(30, 40))
        in_worker = sys.argv[0].endswith("default_worker.py")
        self.flag, self.good = Path(f"{flag}.flag"), after
        self.troubled = split == "train" and (in_worker or after < 0)

    def step(self, action):
        self.good -= 1
        observation, reward, *rest = super().step(action)
        if self.troubled and self.good < 0 and self.flag.exists():
            fault, *once = self.flag.read_text().split()
            if once:
                self.flag.unlink()
            reward = FAULTS[fault]()
        return observation, reward, *rest


def _raise():
    raise ZeroDivisionError("the simulator broke")


def _sleep():
    while True:
        try:
            time.sleep(1000)
        except Exception:  # as a client does that keeps trying to reconnect
            continue


def _deadlock():
    """In C, with the interpreter's lock held, where no signal's Python handler can run."""
    library, mutex = ctypes.PyDLL(None), ctypes.create_string_buffer(128)
    for _ in range(2):
        library.pthread_mutex_lock(mutex)


FAULTS = {
    "raise": _raise,
    "sleep": _sleep,
    "deadlock": _deadlock,
    "crash": lambda: os._exit(1),
    "nan": lambda: float("nan"),
}


def troubled_settings(folder, fault, after=0):
    """Sets the flag, and returns it with the settings of a run in that environment."""
    (flag := folder / "fault.flag").write_text(fault)
    named = f"env.kwargs={{flag: '{flag.with_suffix('')}', after: {after}}}"
    (card := folder / "troubled.yaml").write_text("env: {entry_point: 'toy_faults:Troubled'}")
    return flag, ("--env", card, named)


class Tallied(Slider):
    """A training instance adds a byte to its process's file at each step."""

    def __init__(self, folder, split):
        super().__init__(ends_after=(30, 40))
        trains = split == "train" and sys.argv[0].endswith("default_worker.py")
        self.tally = Path(folder, str(os.getpid())) if trains else None

    def step(self, action):
        if self.tally:
            self.tally.parent.mkdir(exist_ok=True)
            with self.tally.open("a") as file:
                file.write(".")
        return super().step(action)
