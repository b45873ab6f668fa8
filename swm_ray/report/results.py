"""results.json."""

import platform
from importlib import metadata
from typing import Any

from swm_ray.config.run import RunConfig
from swm_ray.storage.files import read_json, write_json
from swm_ray.storage.run_folder import RunFolder
from swm_ray.version import __version__

_PACKAGES = ("torch", "ray", "timm", "numpy", "gymnasium", "mlflow", "ale-py", "mujoco")
_FACTS = ("device", "dataset", "init", "protocol", "curves", "episodes")


def write_results(run: RunFolder, config: RunConfig) -> dict[str, Any]:
    """Results that exist stay as they are, with the versions that produced them."""
    if not run.results_path.exists():
        seconds = {stage: round(done.seconds, 2) for stage, done in run.finished.items()}
        versions = {"swm_ray": __version__, "python": platform.python_version()}
        facts = {k: v for done in run.finished.values() for k, v in done.facts.items()}
        results = {
            "method": config.method,
            "env": config.env.name,
            "preset": config.preset,
            "seed": config.seed,
            "metrics": run.metrics(),
            "seconds": seconds | {"total": round(sum(seconds.values()), 2)},
            "devices": {
                s: d.facts["device"] for s, d in run.finished.items() if "device" in d.facts
            },
            **{key: facts[key] for key in _FACTS if key in facts},
            "versions": versions | {name: metadata.version(name) for name in _PACKAGES},
        }
        write_json(run.results_path, results)
    return read_json(run.results_path)
