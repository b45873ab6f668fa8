"""The `cpu` preset, trained on a GPU from pixels to plans."""

import pytest
import torch
from on_gpu import CPU, GPU, MARKS, configured, error

from swm_ray.bench.in_process import InProcessRun
from swm_ray.envs.loading import build_env
from swm_ray.evaluation.judge import Judge
from swm_ray.evaluation.reaching import play_task
from swm_ray.evaluation.tasks import draw_task, sampled_goals
from swm_ray.swm import model as world_model
from swm_ray.swm.jobs.sae import held_out_metrics
from swm_ray.training.precision import autocast

pytestmark = MARKS

TASKS = 20


@pytest.fixture(scope="module")
def stages(tmp_path_factory):
    return InProcessRun(configured("wall", "cpu"), tmp_path_factory.mktemp("wall"), GPU)


@pytest.fixture(scope="module")
def wall(stages):
    env = build_env(stages.config.env)
    judge = Judge(env, stages.config.eval)
    return env, judge, [draw_task(env, sampled_goals(env), judge, 0, n) for n in range(TASKS)]


@pytest.mark.parametrize("preset", ["cpu", "paper"])
def test_tokens_differ_from_a_cpus_far_less_than_from_another_frames(preset, wall, tmp_path):
    config = configured("wall", preset, {"data.episodes": 4})
    backbone = InProcessRun(config, tmp_path, GPU).through("encode").backbone.load()
    frames = torch.stack([torch.tensor(task.start.observation["image"]) for task in wall[2]])
    exact = backbone(frames)
    with autocast(GPU):
        found = backbone.to(GPU)(frames.to(GPU)).cpu()
    assert error("tokens", found - exact.mean(dim=0), exact - exact.mean(dim=0)) < 0.1


def test_the_sae_explains_held_out_tokens(stages):
    print(metrics := held_out_metrics(stages.through("sae").codes))
    assert metrics["explained_variance"] > 0.98


@pytest.mark.parametrize("cost", ["terminal", "route"])
def test_a_gpu_picks_the_elites_that_a_cpu_does(stages, wall, cost, monkeypatch):
    noise, found = 0.5 * torch.randn(300, 5, 2).repeat_interleave(5, dim=1), []

    def score(search):
        problem = search.problem
        found.append(problem.costs(problem.legal(noise.to(search.low.device))).cpu())
        return search.start

    monkeypatch.setattr(world_model, "solve", score)
    for device in (CPU, GPU):
        model = stages.world_model(device)
        model.planner = model.planner.model_copy(update={"cost": cost})
        for task in wall[2]:
            model.plan(task.start.observation, task.goal.observation)
    exact, rounded = torch.stack(found).view(2, TASKS, -1)
    elites = exact.gather(1, rounded.topk(30, largest=False).indices)
    shared = (elites <= exact.kthvalue(30, keepdim=True).values).float().mean()
    print(f"shared elites: {shared:.3f}")
    assert error("costs", rounded, exact) < 0.05
    assert shared > 0.85


@pytest.mark.parametrize("device", [GPU, CPU], ids=["gpu", "cpu"])
def test_its_plans_solve_wall_on_either_device(stages, wall, device):
    model, (env, judge, tasks) = stages.world_model(device), wall
    solved = sum(play_task(model, env, judge, task, film=False)[0].solved for task in tasks)
    print(f"solved: {solved} of {TASKS}")
    assert solved >= 0.9 * TASKS
