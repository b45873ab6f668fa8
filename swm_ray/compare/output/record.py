"""A comparison as JSON."""

from typing import Any

from swm_ray.compare.output.rules import ranking_rule
from swm_ray.compare.published import NOTE
from swm_ray.compare.ranking import Comparison


def as_record(comparison: Comparison) -> dict[str, Any]:
    record: dict[str, Any] = {
        "methods": {
            standing.name: {
                **{name: estimate._asdict() for name, estimate in standing.estimates.items()},
                "rank": standing.rank,
                "runs": len(standing.sample.scores),
                "tasks": len(standing.entries),
            }
            for standing in comparison.standings
        },
        "probability_of_improvement": [
            {"method": first.name, "over": second.name, **probability._asdict()}
            for first, second, probability in comparison.pairs
        ],
        "unscored": [
            {key: getattr(entry, key) for key in ("method", "task", "seed", "status", "cause")}
            for entry in comparison.unscored
        ],
        "tasks": comparison.tasks,
        "metric": comparison.scale.metric.name,
        "mode": comparison.scale.metric.mode,
        "rule": ranking_rule(comparison),
        "warnings": comparison.warnings,
    }
    if comparison.published:
        rows = {row.name: row.values | {"printed": row.printed} for row in comparison.published}
        record["published"] = {"methods": rows, "note": NOTE}
    return record
