"""Training tasks that stop or break at a chosen step, inside real Ray Train workers."""

import os
import signal
from pathlib import Path

from swm_ray.log import notice
from swm_ray.swm.jobs.dynamics import DynamicsTask


class DiesOnce(DynamicsTask):
    flag: Path

    def batch(self, step, workers):
        if step == 12 and self.flag.exists():
            self.flag.unlink()
            os.kill(os.getpid(), signal.SIGKILL)
        return super().batch(step, workers)


class Diverges(DynamicsTask):
    def batch(self, step, workers):
        windows = super().batch(step, workers)
        return windows._replace(actions=windows.actions / (step < 5))


class Warns(DynamicsTask):
    def build(self):
        notice("warning: from the worker")
        return super().build()
