"""One entry to every method's pipeline."""

from swm_ray.config.methods import RunConfig
from swm_ray.data.run_folder import RunFolder
from swm_ray.runtime.dreamer_pipeline import train_dreamer
from swm_ray.runtime.locations import Locations
from swm_ray.runtime.pipeline import Host
from swm_ray.runtime.swm_pipeline import train_swm
from swm_ray.runtime.tracking import Tracker, run_entry


def train(
    config: RunConfig, places: Locations, until: str | None, host: Host | None = None
) -> RunFolder:
    """Without a host, the run finds its own resources and writes to MLflow itself."""

    def track(run: RunFolder) -> Tracker:
        tracker = Tracker(run_entry(run, config), places.tracking)
        tracker.log_files([run.config_path])
        return tracker

    host = host or Host(track, None)
    if config.method == "swm":
        return train_swm(config, places, until, host)
    return train_dreamer(config, places, until, host)
