"""Figure 2 of Small Features Matter as numbers: whether Dreamer's state holds the ball."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Generator, Tensor

from swm_ray.dreamer.agent import DreamerAgent
from swm_ray.dreamer.ball.episodes import BallEpisode, ball_episodes
from swm_ray.dreamer.ball.pixels import pixel_scores
from swm_ray.dreamer.ball.probe import probe
from swm_ray.dreamer.imagination import as_sequences
from swm_ray.dreamer.model import Dreamer
from swm_ray.dreamer.rssm import State
from swm_ray.dreamer.world_model import RecurrentWorldModel
from swm_ray.envs.factories import Env
from swm_ray.seeds import derive_seed
from swm_ray.storage.finding import Finding, UnavailableError

# A rollout follows at least CONTEXT seen frames, and the next one starts where it ends.
CONTEXT, HORIZON = 3, 5
_FEWEST_EPISODES, _FEWEST_FRAMES = 6, 48
_DECODED_AT_ONCE = 128


@torch.no_grad()
def ball(agent: DreamerAgent, env: Env, steps: int, seed: int) -> Finding:
    """Probe and decode `steps` frames that are the same for every agent of this environment."""
    episodes = [e for e in ball_episodes(env, agent.layout, steps, seed) if e.shown.any()]
    shown = [episode.shown for episode in episodes]
    leads = [steps_ahead(flags) for flags in shown]
    _require_enough(shown, leads, steps)

    world, untrained = agent.model.world, _untrained(agent.model, seed)
    generator = Generator(agent.model.device).manual_seed(derive_seed(seed, "ball", "states"))
    features, seen, dreamt = defaultdict(list), [], []
    for episode, flags in zip(episodes, shown, strict=True):
        states = {
            "latent": _observe(world, episode.steps, generator),
            "erased": _observe(world, episode.erased(), generator),
            "untrained": _observe(untrained, episode.steps, generator),
        }
        for name, state in states.items():
            features[name].append(state.features.cpu().numpy()[flags])
        seen.append(_decode(world, states["latent"].features))
        imagined = rollouts(world, states["latent"], episode.steps["action"], generator)
        dreamt.append(_decode(world, imagined))

    owners = np.repeat(np.arange(len(shown)), [flags.sum() for flags in shown])
    probed, centres = probe(
        {name: np.concatenate(features.pop(name)) for name in list(features)},
        np.concatenate([e.centres[flags] for e, flags in zip(episodes, shown, strict=True)]),
        owners,
        seed,
    )
    numbers = {
        "steps": steps,
        "episodes": len(episodes),
        "frames": len(owners),
        "ball_pixels": sum(int(episode.pixels.sum()) for episode in episodes) / len(owners),
        "probe": probed,
        "reconstructed": pixel_scores(episodes, seen, shown, seed),
        "imagined": _imagined_scores(episodes, dreamt, leads, seed),
    }
    return Finding(numbers, centres | {"strip": _strip(episodes, seen, dreamt, leads)})


def steps_ahead(shown: NDArray[np.bool_]) -> NDArray[np.intp]:
    """Each step's place in its rollout, or 0 unless the ball shows both then and at the start."""
    times = np.arange(len(shown))
    leads = np.where(times >= CONTEXT, (times - CONTEXT) % HORIZON + 1, 0)
    return leads * (shown & shown[times - leads])


def rollouts(
    world: RecurrentWorldModel, seen: State, actions: NDArray, generator: Generator
) -> Tensor:
    """An episode's features [T, width], imagined under the true actions after the first CONTEXT."""
    features, length = seen.features, len(actions)
    taken = torch.tensor(actions, device=features.device)
    state = seen.at(slice(CONTEXT - 1, None, HORIZON))
    for first in range(CONTEXT, min(CONTEXT + HORIZON, length)):
        chosen = taken[first::HORIZON]
        state = world.rssm.imagine(state.at(slice(len(chosen))), chosen, generator)
        features[first::HORIZON] = state.features
    return features


def _require_enough(shown: Sequence[NDArray], leads: Sequence[NDArray], steps: int) -> None:
    frames = sum(int(flags.sum()) for flags in shown)
    if len(shown) < _FEWEST_EPISODES or frames < _FEWEST_FRAMES:
        raise UnavailableError(
            f"the ball shows in {frames} of {steps} frames, in {len(shown)} episodes. It must "
            f"show in {_FEWEST_FRAMES} frames and {_FEWEST_EPISODES} episodes, so play more steps"
        )
    if (lasting := sum(lead.any() for lead in leads)) < _FEWEST_EPISODES:
        raise UnavailableError(
            f"only {lasting} episodes still show the ball after their first {CONTEXT} frames, "
            f"and its rollouts need {_FEWEST_EPISODES}"
        )


def _untrained(model: Dreamer, seed: int) -> RecurrentWorldModel:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(derive_seed(seed, "ball", "untrained"))
        return RecurrentWorldModel(model.config.model, model.sizes).to(model.device)


def _observe(
    world: RecurrentWorldModel, steps: Mapping[str, NDArray], generator: Generator
) -> State:
    batch = as_sequences({name: part[None] for name, part in steps.items()}, generator.device)
    embeddings = world.encoder(batch.observations)
    states, _ = world.rssm.observe(embeddings, batch.action, batch.first, None, generator)
    return states.at(0)


def _decode(world: RecurrentWorldModel, features: Tensor) -> NDArray[np.uint8]:
    frames = (world.decoder.image(part) for part in features.split(_DECODED_AT_ONCE))
    return torch.cat([(part.clamp(0, 1) * 255).round().byte() for part in frames]).cpu().numpy()


def _imagined_scores(
    episodes: Sequence[BallEpisode], dreamt: Sequence[NDArray], leads: Sequence[NDArray], seed: int
) -> dict[str, Any]:
    reached = [int(step) for step in np.unique(np.concatenate(leads)) if step]
    by_step = {
        str(step): pixel_scores(episodes, dreamt, [lead == step for lead in leads], seed)
        for step in reached
    }
    return {
        "context": CONTEXT,
        "horizon": reached[-1],
        "frames": sum(int(np.count_nonzero(lead)) for lead in leads),
        **pixel_scores(episodes, dreamt, [lead > 0 for lead in leads], seed),
        "recovered_by_step": {step: scores["recovered"] for step, scores in by_step.items()},
    }


def _strip(
    episodes: Sequence[BallEpisode],
    seen: Sequence[NDArray],
    dreamt: Sequence[NDArray],
    leads: Sequence[NDArray],
) -> NDArray[np.uint8]:
    """One rollout after its context. The truth alone picks it, so that two agents show the same."""

    def visibility(place: tuple[int, int]) -> tuple[int, int]:
        number, first = place
        episode, window = episodes[number], slice(first - CONTEXT, first + HORIZON)
        contrast = np.abs(episode.clean[window].astype(int) - episode.without[window])
        return int(np.count_nonzero(leads[number][first : window.stop])), contrast.sum()

    places = [(n, t) for n, lead in enumerate(leads) for t in range(CONTEXT, len(lead), HORIZON)]
    number, first = max(places, key=visibility)
    rows = episodes[number].steps["image"], seen[number], dreamt[number]
    strip = np.stack([row[first - CONTEXT : first + HORIZON] for row in rows])
    strip[2, :CONTEXT] = strip[1, :CONTEXT]
    return strip
