"""Evaluation episodes, one at a time."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from swm_ray.buckets.path import AnyPath
from swm_ray.cluster.resources import WorkerSpec
from swm_ray.cluster.worker import prepare_torch
from swm_ray.data.excerpts import Excerpts
from swm_ray.envs.actions import Actions
from swm_ray.envs.loading import build_env, protocol
from swm_ray.evaluation.goals import choose_goals
from swm_ray.evaluation.judge import Judge
from swm_ray.evaluation.outcomes import Replan
from swm_ray.evaluation.reaching import play_task, subgoal_frames
from swm_ray.evaluation.recovery import Recovery, action_scores
from swm_ray.evaluation.tasks import draw_task
from swm_ray.report.animation import animate
from swm_ray.report.frames import strip
from swm_ray.seeds import derive_seed
from swm_ray.storage.evaluations import episode_path
from swm_ray.storage.run_folder import RunFolder
from swm_ray.swm.prediction import Predictor
from swm_ray.swm.settings import SwmConfig
from swm_ray.swm.weights import load_world_model
from swm_ray.training.precision import device_name


@dataclass(frozen=True)
class PlanEpisodes:
    run: AnyPath
    config: SwmConfig
    evaluation: AnyPath

    def prepare(self, shape: WorkerSpec) -> Callable[[int], None]:
        run, config = RunFolder(self.run), self.config
        model, env = load_world_model(run, config, prepare_torch(shape)), build_env(config.env)
        (goals, source), judge = choose_goals(run, config, env), Judge(env, config.eval)
        routed = config.planner.cost == "route"
        terminal_too = routed and config.eval.terminal_baseline

        def play(index: int) -> None:
            film = index < config.eval.animations
            task = draw_task(env, goals, judge, config.eval_seed, index)
            outcome, attempt = play_task(model, env, judge, task, film, terminal_too)
            rules = {"goals": source} | judge.protocol(task.start) | protocol(env)
            start, goal = task.start.observation, task.goal.observation
            animation = animate(attempt.frames, goal["image"]) if film else None
            ways = {"route": [*model.waypoints(start, goal)]} if film and routed else {}
            if film and attempt.subgoals:
                ways["subgoals"] = subgoal_frames(attempt, task)
            strips = {k: strip([start["image"], *way, goal["image"]]) for k, way in ways.items()}
            path = episode_path(self.evaluation, index)
            replace(outcome, protocol=rules).save(path, animation, **strips)

        return play


@dataclass(frozen=True)
class RecoverActions:
    run: AnyPath
    config: SwmConfig
    evaluation: AnyPath

    def prepare(self, shape: WorkerSpec) -> Callable[[int], None]:
        run, config = RunFolder(self.run), self.config
        model = load_world_model(run, config, prepare_torch(shape))
        model.planner = model.planner.model_copy(update={"subgoals": False})  # one plan is scored
        excerpts = Excerpts(run.excerpts_path, config.planner.horizon, "planner.horizon")
        order = excerpts.order(config.eval_seed)
        predictor = Predictor(model, run.excerpts_path, config.eval_seed)
        facts, scale = excerpts.store.facts(0), model.dynamics.action_scale
        actions = Actions(facts["action_bounds"], facts["choices"])
        # Of discrete actions that is the most frequent one.
        mean = actions.rows(actions.from_rows(scale.mean.cpu().numpy()[None]))
        spread = scale.spread.cpu().numpy()

        def recover(index: int) -> None:
            excerpt, seed = excerpts[order[index]], derive_seed(config.eval_seed, "task", index)
            frames, recorded = list(excerpt.frames), excerpt.actions
            start, goal = ({"image": frames[n], "proprio": excerpt.proprio[n]} for n in (0, -1))
            plan = model.search(start, goal, (), None, seed)
            guesses = {
                "planner": actions.rows(plan.actions),
                "average": np.broadcast_to(mean, recorded.shape),
                "random": actions.rows(actions.draw(np.random.default_rng(seed), len(recorded))),
            }
            scores = {
                who: action_scores(guess, recorded, spread, bool(actions.choices))
                for who, guess in guesses.items()
            }
            animation = animate(frames, frames[-1]) if index < config.eval.animations else None
            rest = (
                device_name(model.device),
                predictor.predict(index),
                excerpts.set_of(order[index]),
            )
            recovery = Recovery(scores, Replan.of(plan), *rest)
            recovery.save(episode_path(self.evaluation, index), animation)

        return recover
