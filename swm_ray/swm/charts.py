"""The plots of a run's report."""

from collections.abc import Iterator, Mapping

from swm_ray.report.charts import Chart, plots_of
from swm_ray.report.plots import Plot, Points

_CHARTS: list[Chart] = [
    (
        "SAE loss",
        "log",
        {
            "total": "sae/train_loss",
            "reconstruction": "sae/train_reconstruction",
            "contrastive": "sae/train_contrastive",
        },
    ),
    (
        "SAE explained variance, held out",
        "linear",
        {
            "overall": "sae/held_out_explained_variance",
            "within a patch position": "sae/held_out_explained_variance_within_patch",
        },
    ),
    (
        "SAE dead units",
        "share",
        {"idle in training": "sae/train_idle_fraction", "held out": "sae/held_out_dead_fraction"},
    ),
    (
        "Compressor losses, held out",
        "log",
        {
            name: f"compress/held_out_{name}"
            for name in ("neighbour", "forward", "inverse", "drawing")
        },
    ),
    (
        "Robust encoder's error, held out",
        "log",
        {"new looks": "robust/held_out_loss", "the data's look": "robust/held_out_plain_loss"},
    ),
    (
        "Proposal loss",
        "log",
        {"training": "proposal/train_loss", "held out": "proposal/held_out_loss"},
    ),
    (
        "Loss of the subgoals' distance",
        "log",
        {"training": "subgoals/train_loss", "held out": "subgoals/held_out_loss"},
    ),
    (
        "Dynamics loss",
        "log",
        {"training": "dynamics/train_loss", "held out": "dynamics/held_out_loss"},
    ),
    ("Rollout error (1 = no change)", "linear", {"held out": "dynamics/held_out_rollout_error"}),
    (
        "Decoder loss (1 = mean frame)",
        "log",
        {"training": "decoder/train_loss", "held out": "decoder/held_out_loss"},
    ),
]


def _planning(curves: Mapping[str, Points]) -> Iterator[Plot]:
    def beside_random(lines: dict[str, Points], name: str) -> dict[str, Points]:
        random = curves.get(f"replan/random_{name}")
        return lines | ({"random actions": random} if random else {})

    if success := curves.get("replan/success_rate"):
        lines = {"planner": success}
        if rival := curves.get("replan/terminal_success_rate"):
            lines = {"route cost": success, "terminal cost": rival}
        lines = beside_random(lines, "success_rate")
        yield Plot("Success by plans", "plans made", lines, "share")
        for name in ("seconds", "token_ops"):
            pairs = zip(curves[f"replan/{name}"], success, strict=True)
            points = [(x, y) for (_, x), (_, y) in pairs]
            lines = {"planner": points}
            if random := curves.get("replan/random_success_rate"):
                lines["random actions"] = [(points[end][0], random[-1][1]) for end in (0, -1)]
            yield Plot(f"Success by {name}", f"mean {name} an episode", lines, "share")
    if errors := curves.get("horizon/errors"):
        lines = {"the model": errors, "no change": curves["horizon/unchanged"]}
        yield Plot("Prediction error by horizon, held out", "model steps", lines)
    if distance := curves.get("replan/distance"):
        lines = beside_random({"planner": distance}, "distance")
        yield Plot("Distance to the goal by plans", "plans made", lines)


def plots(curves: Mapping[str, Points]) -> dict[str, list[Plot]]:
    return {"Planning": [*_planning(curves)], "Training": [*plots_of(_CHARTS, "updates", curves)]}
