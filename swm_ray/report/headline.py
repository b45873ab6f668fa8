"""What a report opens with."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from swm_ray.numerals import readable


class KeyFigure(NamedTuple):
    value: str
    label: str


class Headline(NamedTuple):
    verdict: str
    figures: list[KeyFigure]
    warns: bool = False  # whether the run fell short


def return_headline(metrics: Mapping[str, float], otherwise: str) -> Headline:
    """Of an agent that gathers reward. A method without returns gets the metric that is named."""
    if (mean := metrics.get("eval/return_mean")) is None:
        figures = (
            [KeyFigure(readable(metrics[otherwise]), otherwise)] if otherwise in metrics else []
        )
        return Headline("The run has finished.", figures)
    count, spread = metrics["eval/episodes"], metrics.get("eval/return_std", 0)
    said = f"The agent earns a mean return of {readable(mean)} over {count:.0f} episodes."
    warns = False
    figures = [KeyFigure(readable(mean), f"mean return (standard deviation {readable(spread, 3)})")]
    if (random := metrics.get("eval/random_return_mean")) is not None:
        warns = mean - random <= 2 * spread / math.sqrt(count)
        lead = "not clearly more" if warns else "more"
        said += f" That is {lead} than random actions, which earn {readable(random)}."
        figures.append(KeyFigure(readable(random), "by random actions"))
    if (human := metrics.get("eval/human_normalised")) is not None:
        figures.append(KeyFigure(f"{human:.0%}", "of the way from random play to a person's score"))
    if (steps := metrics.get("train/agent_steps")) is not None:
        figures.append(KeyFigure(f"{steps:,.0f}", "steps of training experience"))
    return Headline(said, figures, warns)
