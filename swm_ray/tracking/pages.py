"""Where MLflow's dashboard shows a run, a sweep or all runs."""

import json
from typing import Any
from urllib.parse import quote, urlencode

from swm_ray.tracking.names import legal_title
from swm_ray.tracking.tracker import IDENTITY, TrackedRun

_TRAINING_VIEW = {"workflowType": "machine_learning"}  # the default is the view for GenAI
_MOST_COMPARED = 100  # more would make the address too long


def page_of(client: Any, entry: TrackedRun | None) -> str:
    """What follows the server's address. A sweep's page compares its trials."""
    found = entry and client.get_experiment_by_name(legal_title(entry.experiment))
    own = entry and f"tags.`{IDENTITY}` = '{entry.identity}'"
    if not (found and (runs := client.search_runs([found.experiment_id], own))):
        ours = client.search_experiments(max_results=1, order_by=["last_update_time DESC"])
        return _page(f"experiments/{ours[0].experiment_id}/runs" if ours else "experiments")
    experiment, run = found.experiment_id, runs[0].info.run_id
    children = f"tags.`mlflow.parentRunId` = '{run}'"
    trials = client.search_runs([experiment], children, max_results=_MOST_COMPARED)
    if len(trials) < 2:
        return _page(f"experiments/{experiment}/runs/{(trials or runs)[0].info.run_id}")
    ids = [trial.info.run_id for trial in sorted(trials, key=lambda one: one.info.run_name)]
    return _page("compare-runs", runs=json.dumps(ids), experiments=json.dumps([experiment]))


def _page(path: str, **query: str) -> str:
    return f"/#/{path}?{urlencode(query | _TRAINING_VIEW, quote_via=quote)}"
