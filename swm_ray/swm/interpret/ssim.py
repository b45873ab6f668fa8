"""Decoded features, rollouts and plans beside the truth (4.6, A.6 and A.7)."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from swm_ray.evaluation.statistics import compared
from swm_ray.evaluation.tasks import Attempt
from swm_ray.seeds import derive_seed
from swm_ray.storage.finding import Finding
from swm_ray.storage.hub import weights_file
from swm_ray.swm.interpret import image_scores
from swm_ray.swm.interpret.clips import ClipWindows
from swm_ray.swm.interpret.image_scores import Frames
from swm_ray.swm.interpret.plan import LPIPS_KEY
from swm_ray.swm.interpret.sampling import square
from swm_ray.swm.interpret.spaces import Space
from swm_ray.swm.interpret.study import NO_BASELINE, Study
from swm_ray.swm.model import WorldModel

_SHOWN = 2
_SHOWN_STEPS = 9


def ssim(study: Study) -> Finding:
    """SSIM, PSNR and LPIPS of decoded features, and of the last frame of open-loop rollouts."""
    clips, settings = study.held_out, study.settings.ssim
    windows = study.windows(settings.horizon, settings.windows)
    truth, start = clips.read("pictures", windows.later), clips.read("pictures", windows.rows)
    last, episodes = truth[:, -1], clips.episodes[windows.rows]
    redrawn = {
        name: np.concatenate(
            [study.draw(space, visual) for _, visual in space.batches(clips, windows.later[:, -1])]
        )
        for name, space in study.spaces.items()
    }
    rollouts = {name: _rollouts(study, space, windows) for name, space in study.predicting.items()}
    ends = {name: frames[:, -1] for name, frames in rollouts.items()}
    mean = study.training.read("pictures", study.training.shuffled(1024)).mean(axis=0)
    controls = {
        "mean_frame": np.broadcast_to(mean.round().astype(np.uint8), last.shape),
        "no_change": start,
    }

    numbers: dict[str, Any] = {
        "image_size": last.shape[1],
        "windows": len(last),
        "horizon": windows.steps,
    }
    scores: dict[str, Callable[[Frames, Frames], NDArray]] = {
        "ssim": image_scores.ssim,
        "psnr": image_scores.psnr,
    }
    if fault := study.plan.lpips_fault:
        numbers["lpips"] = {"skipped": fault}
    else:
        scores["lpips"] = image_scores.Lpips(
            weights_file(LPIPS_KEY, str(settings.lpips_weights)), study.device
        )
    for label, score in scores.items():
        numbers[label] = {
            name: float(score(frames, last).mean()) for name, frames in controls.items()
        }
        for kind, drawn in (("reconstruction", redrawn), ("rollout", ends)):
            own = {name: score(frames, last) for name, frames in drawn.items()}
            shuffled = {
                n: float(score(f, np.roll(last, 1, axis=0)).mean()) for n, f in drawn.items()
            }
            numbers[label][kind] = {"dense": NO_BASELINE} | compared(
                own, episodes, shuffled=shuffled
            )
    numbers["psnr"]["by_step"] = {
        name: [
            float(image_scores.psnr(frames[:, n], truth[:, n]).mean()) for n in range(windows.steps)
        ]
        for name, frames in (
            rollouts | {"no_change": np.broadcast_to(start[:, None], truth.shape)}
        ).items()
    }

    arrays = {}
    longest = study.windows(_SHOWN_STEPS, _SHOWN)
    first = clips.read("pictures", longest.rows)[:, None]
    arrays["rollouts/true"] = np.hstack([first, clips.read("pictures", longest.later)])
    for name, space in study.predicting.items():
        seen = study.draw(space, space.read(clips, longest.rows))[:, None]
        arrays[f"rollouts/{name}"] = np.hstack([seen, _rollouts(study, space, longest)])
        for index in range(0 if study.plan.cannot_plan else min(_SHOWN, study.settings.tasks)):
            arrays[f"plans/{index}/{name}"] = _plan(study, space.model, index)
    return Finding(numbers, arrays)


def _rollouts(study: Study, space: Space, windows: ClipWindows) -> Frames:
    """[N, steps, size, size, 3]."""
    parts = windows.parts(max(1, space.at_once // (windows.context + windows.steps)))
    return np.concatenate(
        [study.draw(space, space.imagine(study.held_out, part)) for part in parts]
    )


def _plan(study: Study, model: WorldModel, index: int) -> Frames:
    """Executed above imagined frames, from the start to the goal: [2, T, size, size, 3].

    Each plan is imagined from the frame at which it was made.
    """
    env, judge, task = study.task(index)
    attempt, goal = Attempt(env, judge, task), task.goal.observation
    seen, taken = [attempt.now.observation], list[NDArray]()
    policy, frameskip = model.policy(), model.dynamics.config.frameskip
    policy.reset(goal, derive_seed(task.seed, "planner"))

    def redrawn(observation: dict[str, NDArray]) -> Frames:
        return model.decode((model.encode if model.sae else model.features)([observation["image"]]))

    imagined, made_at = [redrawn(seen[0])], 0
    for steps in policy.schedule:
        for _ in range(-(-steps // frameskip)):
            taken.append(np.array([policy.act(seen[-1]) for _ in range(frameskip)]))
            attempt.act(taken[-1])
            seen.append(attempt.now.observation)
        history = list(zip(seen[:made_at], taken, strict=False))
        later = model.imagine(seen[made_at], np.concatenate(taken[made_at:]), history=history)
        imagined.append(model.decode(later))
        made_at = len(taken)
        if attempt.solved or attempt.now.terminated or made_at >= _SHOWN_STEPS:
            break
    drawn = np.concatenate([np.concatenate(imagined)[:_SHOWN_STEPS], redrawn(goal)])
    shown = (one["image"] for one in (*seen[:_SHOWN_STEPS], goal))
    executed = [square(frame, drawn.shape[1], model.backbone) for frame in shown]
    return np.stack([np.stack(executed), drawn])
