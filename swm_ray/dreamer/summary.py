"""A Dreamer run's numbers in words, and its plots."""

from collections.abc import Mapping

from swm_ray.dreamer.settings import DreamerConfig
from swm_ray.engine.method import Lines
from swm_ray.numerals import readable
from swm_ray.report.charts import Chart


def summary(metrics: Mapping[str, float], config: DreamerConfig) -> Lines:
    lines = []
    if "eval/return_mean" in metrics:
        mean, count = metrics["eval/return_mean"], metrics["eval/episodes"]
        text = f"{readable(mean)}, the mean of {count:.0f} episodes"
        if "eval/return_std" in metrics:
            text += f" (standard deviation {readable(metrics['eval/return_std'], 3)})"
        if "eval/human_normalised" in metrics:
            text += f"; human-normalised {metrics['eval/human_normalised']:.3f}"
        lines.append(("Return", text))
    if "eval/random_return_mean" in metrics:
        lines.append(
            ("Random", f"{readable(metrics['eval/random_return_mean'])} by random actions")
        )
    counts = (metrics[f"train/{name}"] for name in ("agent_steps", "env_frames", "updates"))
    lines.append(
        ("Training", "{:,.0f} agent steps, {:,.0f} frames, {:,.0f} updates".format(*counts))
    )
    lines.append(
        ("Model", f"held-out world-model loss {readable(metrics['held_out/world_model_loss'])}")
    )
    if not config.atc.enabled:
        lines.append(("ATC", "off"))
    elif metrics["held_out/atc_pairs"]:
        right, chance = metrics["held_out/atc_accuracy"], metrics["held_out/atc_chance"]
        text = f"the contrastive loss picks out the frame {config.atc.offset} steps later"
        lines.append(("ATC", f"{text} in {right:.1%} of held-out cases; chance is {chance:.1%}"))
    else:
        text = f"no held-out episode outlasted atc.offset={config.atc.offset}. Lower it"
        lines.append(("ATC", text))
    if config.env.difficulty:
        clips = config.env.backgrounds or "generated clips, not DAVIS"
        judged = f"evaluated on {config.env.eval_clips or 'unseen'} clips"
        lines.append(("Backdrop", f"{clips}; {config.env.difficulty}; {judged}"))
    return lines


def _both(title: str, scale: str, name: str) -> Chart:
    return title, scale, {"training": f"train/{name}", "held out": f"held_out/{name}"}


CHARTS: list[Chart] = [
    (
        "Return",
        "linear",
        {
            "training": "train/return",
            "held out": "held_out/return",
            "random actions": "eval/random_return_mean",
        },
    ),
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
