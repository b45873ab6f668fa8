"""Which way a metric is better, where its name tells."""

import re
from typing import Literal

from swm_ray.data.labels import label_key

Mode = Literal["max", "min"]

# Names whose words would not tell, or are partly the user's. The first match holds.
_OWN: dict[str, Mode | None] = {
    r"data/.*|plan/(.*/)?(start_distance|solved_at_start)": None,
    r"plan/(.*/)?((terminal|random|idle)_)?final_[^/]*": "min",
    r"plan/(.*/)?(token_ops|model_steps|cut_short|plans_per_episode)": "min",
    r"plan/(.*/)?\w*success_\w+": "max",
    r"eval/human_normalised|route/connected|sae/explained_variance.*": "max",
    r"(probes|iou|ssim|overlap|ball)/(.*/)?(\w*frames|threshold|horizon|windows|image_size)": None,
    r"(shifts|interventions)/.*distance|iou/.*/blank|ssim/lpips/.*": "min",
    r"(shifts|interventions)/.*/(success_rate|low|high)": "max",
    r"(shifts|interventions)/.*": None,
    r"(probes|iou|ssim)/.*|atlas/\w+/(selectivity|explained|place)/.*|overlap/\w+/share": "max",
    r"ball/probe/gain_over/.*|ball/\w+/recovered.*": "max",
    r"ball/(reconstructed|imagined)/(ball|other|without_ball|shuffled)/.*": "min",
    r"(?i)(.*[_ /])?time": "min",
}
_SAID = re.compile(
    r"(?i)(?P<down>[↓⬇])|[↑⬆]|((?P<lower>lower|smaller|less)|higher|larger)[\W_]+(is[\W_]+)?better"
)
_COSTS = {
    *("loss", "error", "err", "cost", "regret", "distance", "dead", "failure", "collision"),
    *("lpips", "fid", "fvd", "mse", "rmse", "mae", "nll", "perplexity"),
    *("brier", "penalty", "risk", "violation", "crash"),
    *("second", "latency", "runtime", "duration", "flop"),
}
_RETURNS = {"return", "reward", "rew", "score"}
_GAINS = {"success", "accuracy", "acc", "win", "psnr", "ssim", "iou", "f1", "auc", "r2", "hns"}
# With one of these a name is no longer that of the measure itself, as in return_std.
_CHANGES = {
    *("std", "stdev", "sd", "sem", "stderr", "var", "scale", "weight", "coef", "threshold", "gap"),
    *("neg", "negative", "inverse", "reduction", "drop", "gain", "improvement", "rank"),
    *("until", "before", "travelled", "traveled", "covered", "walked"),
}


def direction(name: str) -> Mode | None:
    if said := _SAID.search(name):
        return "min" if said["lower"] or said["down"] else "max"
    for pattern, mode in _OWN.items():
        if re.fullmatch(pattern, name):
            return mode
    words = _words(name)
    if words & _CHANGES or ({"per", "second"} <= words and "seconds_per" not in name):
        return None
    lower, higher = words & _COSTS, words & (_GAINS | _RETURNS)
    if lower and higher - {"score"}:  # reward_loss is a loss, but distance_reward may be either
        return "min" if lower & {"loss", "error", "mse"} else None
    if higher and "to" in words:  # as in steps_to_success
        return None
    return "min" if lower else "max" if higher else None


def is_return(name: str) -> bool:
    """Whether it is a game's own score, which is yet to be normalised."""
    words = _words(name)
    normalised = any(word.startswith(("norm", "human", "hns")) for word in words)
    return bool(words & _RETURNS) and not normalised and direction(name) == "max"


def _words(name: str) -> set[str]:
    words = re.findall(r"[^\W_]+", label_key(re.sub("(?<=[a-z])(?=[A-Z])", " ", name)))
    return {*words, *(word.removesuffix("s") for word in words)}
