"""The sentences that say what a comparison's numbers are."""

from swm_ray.compare.bootstrap import CONFIDENCE, RESAMPLES
from swm_ray.compare.metric import NORMALISED, RETURN, SUCCESS
from swm_ray.compare.phrases import some
from swm_ray.compare.ranking import Comparison
from swm_ray.data.labels import label
from swm_ray.log import counted

TITLES = {"mean": "Mean", "median": "Median", "iqm": "IQM", "optimality_gap": "Optimality gap"}

_FEW_RUNS = 10
_MEANINGS = {
    SUCCESS: "the share of held-out goals that the final weights reach",
    RETURN: "the final weights' mean return over the evaluation episodes",
    NORMALISED: "the final weights' mean return over the evaluation episodes",
}
_RANKED_BY = {
    "mean": "the mean over seeds, then over tasks",
    "median": "the median over tasks of the mean over seeds",
    "iqm": "the interquartile mean over seeds and tasks",
    "optimality_gap": "the optimality gap over seeds and tasks",
}


def score_rule(comparison: Comparison) -> str:
    """What one run's score is, before any normalising. `compare` reads it back from scores.csv."""
    name, parts = comparison.scale.metric.name, []
    if name and not all(entry.from_table for entry in comparison.entries):
        parts.append(f"{label(name)}, {_MEANINGS.get(name, 'as recorded at the end of the run')}")
    if any(entry.from_table for entry in comparison.entries):
        named = f"{label(name)}, as given in a table" if name else ""
        parts.append(named if named and not parts else "a table's score column, as given")
    better = "Lower" if comparison.scale.metric.mode == "min" else "Higher"
    return f"Final score: {'; or '.join(parts)}. {better} is better."


def ranking_rule(comparison: Comparison) -> str:
    tasks, sentences = comparison.tasks, [score_rule(comparison)]
    if any(map(comparison.scale.is_normalised, tasks)):
        sentences.append("Atari returns are human-normalised (random play 0, human 1).")
    if tasks:
        covered = some(tasks) if len(tasks) <= 4 else counted(len(tasks), "task")
        sentences.append(f"Ranked by {_RANKED_BY[comparison.options.rank_by]} ({covered}).")
        sentences.append("IQM is the interquartile mean, of the middle half of the runs.")
        if "optimality_gap" in shown_aggregates(comparison):
            lower = comparison.scale.metric.mode == "min"
            sentences.append(f"The gap is the {'excess over 0' if lower else 'shortfall from 1'}.")
        sentences.append(interval_rule(comparison))
    return " ".join(sentences)


def interval_rule(comparison: Comparison) -> str:
    if not comparison.has_intervals:
        return "One seed gives no intervals."
    few = any(one.sample.counts.sum() < _FEW_RUNS for one in comparison.standings)
    return (
        f"Intervals: {CONFIDENCE:.0%}, from {RESAMPLES:,} bootstrap resamples of the seeds within "
        f"each task (seed {comparison.options.seed})."
    ) + (f" Under {_FEW_RUNS} runs they are too narrow." if few else "")


def improvement_rule(comparison: Comparison, first: str = "the first method") -> str:
    return (
        f"The chance that a run of {first} beats a run of the other method on the same task. "
        f"Ties count half. {score_rule(comparison)} {interval_rule(comparison)}"
    )


def score_title(comparison: Comparison) -> str:
    name = label(comparison.scale.metric.name or "score")
    return "human-normalised score" if comparison.normalised else name


def shown_aggregates(comparison: Comparison) -> list[str]:
    """On one task the median is the mean, and where lower is better so is the gap, as a rule."""
    repeats = {
        "median": len(comparison.tasks) == 1,
        "optimality_gap": comparison.scale.metric.mode == "min",
    }
    return [name for name in TITLES if not repeats.get(name) or name == comparison.options.rank_by]
