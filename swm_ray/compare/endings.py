"""Which of the curves in tables belong to runs that did not finish."""

from dataclasses import replace

from swm_ray.compare.entries import Entry

_WHOLE_CURVE = 0.9  # of the longest. Episodes end at uneven steps, and so do their curves


def without_short_curves(entries: list[Entry], warnings: list[str]) -> list[Entry]:
    """A curve has no status, so a run that ends well before its fellows is taken as unfinished.

    Its fellows are its method's other runs on the task, or if it has none, all runs on it.
    """
    ends: dict[str, dict[str, list[float]]] = {}
    for entry in entries:
        if entry.step is not None:
            ends.setdefault(entry.task, {}).setdefault(entry.method, []).append(entry.step)
    whole = {}
    for task, methods in ends.items():
        longest = max(map(max, methods.values()))
        own = {method: max(steps) if steps[1:] else longest for method, steps in methods.items()}
        whole[task] = own
        if min(own.values()) < _WHOLE_CURVE * longest:
            warnings.append(
                f"Mixed protocols: on {task}, methods end at steps {min(own.values()):,.0f} to "
                f"{longest:,.0f}"
            )

    def judged(entry: Entry) -> Entry:
        if entry.step is None or entry.score is None:
            return entry
        if entry.step >= _WHOLE_CURVE * (end := whole[entry.task][entry.method]):
            return entry
        cause = f"it ends at step {entry.step:,.0f} of {end:,.0f}"
        return replace(entry, score=None, status="unfinished", cause=cause)

    return list(map(judged, entries))
