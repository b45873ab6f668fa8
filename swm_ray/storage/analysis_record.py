"""analysis.json: each analysis's numbers under its name, and under `made` how it came about."""

from typing import Any

from swm_ray.buckets.path import AnyPath
from swm_ray.config.section import flatten
from swm_ray.storage.files import DamagedError, read_json

FILE = "analysis.json"


def read_analysis(run: AnyPath) -> dict[str, Any]:
    """A run that has not been analysed has a record with nothing made."""
    if not (path := run / FILE).exists():
        return {"revision": 0, "made": {}}
    record = read_json(path)
    made = record.get("made")
    whole = isinstance(made, dict) and isinstance(record.get("revision"), int)
    if not (whole and all(isinstance(record.get(part), dict) for part in made or ())):
        raise DamagedError(f"{path}: is damaged. Delete it, and run `swm-ray analyse` again")
    return record


def analysis_metrics(record: dict[str, Any]) -> dict[str, float]:
    """Every single number, under names such as `probes/goal/sparse/value`."""
    flat = flatten({part: record[part] for part in record["made"]})
    return {key.replace(".", "/"): v for key, v in flat.items() if type(v) in (int, float)}
