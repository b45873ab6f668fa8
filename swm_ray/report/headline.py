"""What a report opens with."""

import math
from collections.abc import Mapping
from typing import NamedTuple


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
            [KeyFigure(f"{metrics[otherwise]:.4g}", otherwise)] if otherwise in metrics else []
        )
        return Headline("The run has finished.", figures)
    count, spread = metrics["eval/episodes"], metrics.get("eval/return_std", 0)
    said, warns = f"The agent earns a mean return of {mean:.4g} over {count:.0f} episodes.", False
    figures = [KeyFigure(f"{mean:.4g}", f"mean return (standard deviation {spread:.3g})")]
    if (random := metrics.get("eval/random_return_mean")) is not None:
        warns = mean - random <= 2 * spread / math.sqrt(count)
        said += (
            f" That is {'not clearly ' * warns}more than random actions, which earn {random:.4g}."
        )
        figures.append(KeyFigure(f"{random:.4g}", "by random actions"))
    if (human := metrics.get("eval/human_normalised")) is not None:
        figures.append(KeyFigure(f"{human:.0%}", "of the way from random play to a person's score"))
    if (steps := metrics.get("train/agent_steps")) is not None:
        figures.append(KeyFigure(f"{steps:,.0f}", "steps of training experience"))
    return Headline(said, figures, warns)
