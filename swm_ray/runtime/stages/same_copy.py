"""Work that runs the user's code."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from swm_ray.config.methods import RunConfig
from swm_ray.envs.sources import Sources, require_same_copy
from swm_ray.runtime.resources import Shape

if TYPE_CHECKING:
    from swm_ray.runtime.pool import Job


@dataclass(frozen=True)
class OnSameCopy:
    """The job, on workers whose copies of the user's files are the driver's."""

    job: "Job"
    config: RunConfig
    sources: Sources

    def prepare(self, shape: Shape) -> Callable[[int], bool | None]:
        require_same_copy(self.config, self.sources)
        return self.job.prepare(shape)
