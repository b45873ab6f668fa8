"""Control an environment from `swm-ray export`'s folder, with onnxruntime and NumPy alone."""

import json
from pathlib import Path

import numpy as np
import onnxruntime


class ExportedPolicy:
    """`reset(goal)`, and then `act(observation)` once a step. Dreamer takes no goal."""

    def __init__(self, folder):
        self.facts = json.loads(Path(folder, "model.json").read_text())
        self.inputs = {name: graph["inputs"] for name, graph in self.facts["graphs"].items()}
        self.encoder, self.actor = (
            onnxruntime.InferenceSession(Path(folder, f"{name}.onnx")) for name in ("encode", "act")
        )

    def encode(self, observation):
        wanted = self.inputs["encode"]
        given = observation if isinstance(observation, dict) else dict.fromkeys(wanted, observation)
        feed = {name: np.asarray(given[name], one["dtype"]) for name, one in wanted.items()}
        return self.encoder.run(None, feed)[0]

    def reset(self, goal=None, seed=0):
        self.rng, self.latents, self.plan, self.step = np.random.default_rng(seed), [], [], 0
        self.feed = {"memory": np.zeros(self.inputs["act"]["memory"]["shape"], np.float32)}
        if goal is not None:  # it may leave some cameras out
            cameras = self.facts["cameras"]
            goal = goal if isinstance(goal, dict) else dict.fromkeys(cameras, goal)
            latent = self.encode(dict.fromkeys(cameras, np.zeros((8, 8, 3))) | goal)
            self.feed |= {"goal": latent, "shown": np.float32([name in goal for name in cameras])}

    def act(self, observation):
        if self.step % self.facts["frameskip"] == 0:
            latent = self.encode(observation)
            self.latents = [*(self.latents or [latent] * self.facts["history"])[1:], latent]
        if not self.plan:
            draw = self.rng.standard_normal if self.facts["noise"] == "normal" else self.rng.random
            noise = draw(self.inputs["act"]["noise"]["shape"], np.float32)
            feed = self.feed | {"latents": np.stack(self.latents), "noise": noise}
            actions, self.feed["memory"], *self.more = self.actor.run(None, feed)
            self.plan = list(actions)
        self.step += 1
        action, choices = self.plan.pop(0), self.facts["choices"]
        return choices[action.argmax()] if choices else action


def play(env, policy, goal=None, seed=0, steps=1000):
    """One episode's return."""
    (observation, _), total = env.reset(seed=seed), 0.0
    policy.reset(goal, seed)
    for _ in range(steps):
        observation, reward, terminated, truncated, _ = env.step(policy.act(observation))
        total += reward
        if terminated or truncated:
            break
    return total
