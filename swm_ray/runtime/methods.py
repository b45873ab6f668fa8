"""One entry to every method's pipeline."""

from swm_ray.config.methods import RunConfig
from swm_ray.data.files import writing
from swm_ray.data.run_folder import RunFolder
from swm_ray.envs.sources import Sources, find_sources
from swm_ray.fingerprints import run_keys
from swm_ray.runtime import dreamer_pipeline, swm_pipeline
from swm_ray.runtime.locations import Locations
from swm_ray.runtime.pipeline import Host
from swm_ray.runtime.tracking import Tracker, run_entry


def check_resumable(config: RunConfig, run: RunFolder, sources: Sources) -> None:
    """Refuse if the settings, or the files that they name, differ from those that the run used."""
    run.check_accepts(config)
    if run.inputs and config.method == "swm":
        swm_pipeline.stage_keys(config, run, sources)
    elif run.inputs and config.method == "dreamer":
        run_keys(run, config, sources)


def train(
    config: RunConfig, places: Locations, until: str | None, host: Host | None = None
) -> RunFolder:
    """Without a host, the run finds its own resources and writes to MLflow itself."""

    def track(run: RunFolder) -> Tracker:
        tracker = Tracker(run_entry(run, config), places.tracking)
        tracker.log_files([run.config_path])
        return tracker

    host = host or Host(track, None, find_sources(config))
    with writing(places.run):
        if config.method == "swm":
            return swm_pipeline.train_swm(config, places, until, host)
        return dreamer_pipeline.train_dreamer(config, places, until, host)
