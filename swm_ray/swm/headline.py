"""A planning run's outcome in a sentence and a few figures."""

from collections.abc import Mapping

from swm_ray.report.headline import Headline, KeyFigure
from swm_ray.swm.settings import SwmConfig
from swm_ray.swm.verdict import verdict


def headline(metrics: Mapping[str, float], config: SwmConfig) -> Headline:
    plan = {name.removeprefix("plan/"): value for name, value in metrics.items()}
    if not config.env.entry_point:
        said, figures = _without_simulator(plan)
    elif "success_rate" in plan:
        said, figures = _by_success(plan)
    else:
        said, figures = _by_distance(plan)
    figures.append(KeyFigure(f"{plan['seconds_per_plan']:.2f} s", "to make one plan"))
    doubt = verdict(metrics, config)
    return Headline(f"{doubt}." if doubt else said, figures, warns=bool(doubt))


def _by_success(plan: Mapping[str, float]) -> tuple[str, list[KeyFigure]]:
    tasks, rate, random = plan["episodes"], plan["success_rate"], plan["random_success_rate"]
    said = (
        f"The planner reached the goal in {rate * tasks:.0f} of {tasks:.0f} held-out tasks, "
        f"and random actions in {random * tasks:.0f}."
    )
    interval = f"95% interval {plan['success_low']:.0%} to {plan['success_high']:.0%}"
    return said, [
        KeyFigure(f"{rate:.0%}", f"of the goals reached ({interval})"),
        KeyFigure(f"{random:.0%}", "by random actions"),
        _distance(plan),
    ]


def _by_distance(plan: Mapping[str, float]) -> tuple[str, list[KeyFigure]]:
    own, random = plan["final_distance"], plan["random_final_distance"]
    said = f"The planner ends {own:.3g} from its goals on average, and random actions {random:.3g}."
    return said, [_distance(plan), KeyFigure(f"{random:.3g}", "after random actions")]


def _distance(plan: Mapping[str, float]) -> KeyFigure:
    way = f"{plan['start_distance']:.3g} → {plan['final_distance']:.3g}"
    return KeyFigure(way, "mean distance to the goal, at the start and end")


def _without_simulator(plan: Mapping[str, float]) -> tuple[str, list[KeyFigure]]:
    own, random = plan["action_error"], plan["random_action_error"]
    others = f"a constant action: {plan['average_action_error']:.2f}, random ones: {random:.2f}"
    figures = [KeyFigure(f"{own:.2f}", f"error of the planned actions ({others})")]
    if "prediction_error" not in plan:
        return "The planner's actions are nearer to the recorded ones than random ones.", figures
    error, wins = plan["prediction_error"], plan["recorded_beats_shuffled"]
    reach = f"prediction error over {plan['prediction_steps']:.0f} model steps"
    return "The model predicts held-out recordings, and its predictions depend on the actions.", [
        KeyFigure(f"{error:.2f}", f"{reach}, where predicting no change scores 1"),
        KeyFigure(f"{wins:.0%}", "of the time, the recorded actions predict better than others"),
        *figures,
    ]
