"""Which curves a report draws."""

from collections.abc import Iterator, Mapping

from swm_ray.report.plots import Plot, Points

Chart = tuple[str, str, dict[str, str]]  # title, scale, and the metric behind each label


def _both(title: str, scale: str, name: str) -> Chart:
    return title, scale, {"training": f"train/{name}", "held out": f"held_out/{name}"}


_SWM: list[Chart] = [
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
_DREAMER: list[Chart] = [
    _both("Return", "linear", "return"),
    _both("World-model loss", "log", "world_model_loss"),
    _both("Reward loss", "log", "reward_loss"),
    _both("KL, with free bits", "linear", "kl_loss"),
    (
        "ATC accuracy",
        "share",
        {
            "training": "train/atc_accuracy",
            "held out": "held_out/atc_accuracy",
            "chance": "held_out/atc_chance",
        },
    ),
    _both("Policy entropy", "linear", "entropy"),
]


def sections(curves: Mapping[str, Points]) -> dict[str, list[Plot]]:
    """Plots under their headings, as far as the run has the curves."""
    training = [*_plots(_SWM, "updates", curves), *_plots(_DREAMER, "agent steps", curves)]
    return {"Planning": list(_planning(curves)), "Training": training}


def _planning(curves: Mapping[str, Points]) -> Iterator[Plot]:
    if success := curves.get("replan/success_rate"):
        lines = {"success": success}
        if rival := curves.get("replan/terminal_success_rate"):
            lines = {"route cost": success, "terminal cost": rival}
        yield Plot("Success by plans", "plans", lines, "share")
        for name in ("seconds", "token_ops"):
            pairs = zip(curves[f"replan/{name}"], success, strict=True)
            points = [(x, y) for (_, x), (_, y) in pairs]
            yield Plot(
                f"Success by {name}", f"mean {name} an episode", {"success": points}, "share"
            )
    if distance := curves.get("replan/distance"):
        yield Plot("Distance to the goal by plans", "plans", {"distance": distance})


def _plots(charts: list[Chart], unit: str, curves: Mapping[str, Points]) -> Iterator[Plot]:
    for title, scale, names in charts:
        if lines := {label: curves[name] for label, name in names.items() if name in curves}:
            yield Plot(title, unit, lines, scale)
