"""Which curves ASHA can judge a trial by, and how far along one of their points is."""

from swm_ray.config.methods import RunConfig
from swm_ray.config.stages import stages_of
from swm_ray.errors import InputError, suggest

_BUDGETS = {
    "sae/held_out_explained_variance": "sae.steps",
    "sae/held_out_explained_variance_within_patch": "sae.steps",
    "dynamics/held_out_rollout_error": "dynamics.steps",
    "dynamics/held_out_loss": "dynamics.steps",
    "held_out/return": "train.steps",
    "held_out/world_model_loss": "train.steps",
    "held_out/atc_accuracy": "train.steps",
    "train/return": "train.steps",
}


def progress(config: RunConfig, metric: str, step: int) -> float:
    """The share of its stage's budget."""
    return step / getattr(config, _BUDGETS[metric].partition(".")[0]).steps


def check_curve(config: RunConfig, metric: str) -> None:
    flat, stages = config.flat(), stages_of(config)
    known = [name for name, budget in _BUDGETS.items() if budget.partition(".")[0] in stages]
    if metric not in known:
        raise InputError(
            f"asha.metric: '{metric}' is no curve of a trial. {suggest(metric, known)}"
        )
    switch = {"held_out/return": "train.evaluate_episodes", "held_out/atc_accuracy": "atc.enabled"}
    if metric in switch and not flat[switch[metric]]:
        raise InputError(f"asha.metric: '{metric}' is not measured unless {switch[metric]} is set")
