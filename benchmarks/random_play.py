"""A Dreamer run's return beside that of uniformly random actions, on its evaluation's episodes.

python benchmarks/random_play.py RUN
"""

import argparse
import json
from pathlib import Path

import numpy as np
from scipy.stats import bootstrap

import swm_ray


def random_return(env, seed):
    env.reset(seed=seed)
    env.action_space.seed(seed)
    total, ended = 0.0, False
    while not ended:
        _, reward, terminated, truncated, _ = env.step(env.action_space.sample())
        total, ended = total + reward, terminated or truncated
    return total


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    run = parser.parse_args().run
    episodes, env = (
        json.loads((run / "results.json").read_text())["episodes"],
        swm_ray.make_env(run),
    )
    returns = {
        "agent": [episode["return"] for episode in episodes],
        "random": [random_return(env, episode["seed"]) for episode in episodes],
    }
    for name, values in returns.items():
        low, high = bootstrap([values], np.mean, method="percentile", rng=0).confidence_interval
        print(f"{name:<7}{np.mean(values):.4g} ({low:.4g} to {high:.4g}) in {len(values)} episodes")


if __name__ == "__main__":
    main()
