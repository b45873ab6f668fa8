"""A task of an environment that samples its own, judged by its own rule."""

from swm_ray.evaluation.judge import Judge
from swm_ray.evaluation.settings import GoalEvalConfig
from swm_ray.evaluation.tasks import draw_task, sampled_goals


def own_judge(env):
    return Judge(env, GoalEvalConfig())


def sampled_task(env, index=0):
    return draw_task(env, sampled_goals(env), own_judge(env), 0, index)
