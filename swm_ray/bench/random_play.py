"""`bench random`: a run's return beside that of uniform actions, on its evaluation's episodes."""

from collections.abc import Sequence

import numpy as np
from scipy.stats import bootstrap

from swm_ray.api import make_env
from swm_ray.bench.results import Rows
from swm_ray.errors import InputError
from swm_ray.evaluation.playing import random_return
from swm_ray.storage.run_folder import RunFolder


def survey(words: Sequence[str]) -> Rows:
    if len(words) != 1:
        raise InputError("bench random takes one run folder")
    evaluation = RunFolder.open(words[0]).finished.get("evaluate")
    if not evaluation or len(episodes := evaluation.facts["episodes"]) < 2:
        raise InputError(f"{words[0]}: needs a finished evaluation with two or more returns")
    with make_env(words[0]) as env:
        returns = {
            "agent": [episode["return"] for episode in episodes],
            "random": [random_return(env, episode["seed"]) for episode in episodes],
        }
    if None in returns["random"]:
        raise InputError(f"{words[0]}: random actions never end an episode. Set env.time_limit")
    for name, values in returns.items():
        low, high = bootstrap([values], np.mean, method="percentile", rng=0).confidence_interval
        yield name, {"mean": np.mean(values), "low": low, "high": high, "episodes": len(values)}
