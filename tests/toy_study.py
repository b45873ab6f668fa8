"""A study of planted clips, in which it is known what each channel of a token holds."""

from types import SimpleNamespace

import numpy as np
import torch

from swm_ray.data.shards import Store
from swm_ray.planning.settings import PlannerConfig
from swm_ray.swm.dynamics.vit import DynamicsSizes, Latent, VitDynamics
from swm_ray.swm.interpret.clips import MASK_SIDE, Clips
from swm_ray.swm.interpret.settings import AnalysisConfig
from swm_ray.swm.interpret.spaces import Space
from swm_ray.swm.sae import SparseAutoencoder
from swm_ray.swm.settings import DynamicsConfig

X, Y, DOT, ACTION_X, ACTION_Y, NOISE = range(6)
WIDTH, GRID, FRAMES = 16, 2, 9
CPU = torch.device("cpu")


def planted_clips(root, seed, clips=60):
    """A dot jumps about in a square. Its mask is the whole patch that it is in."""
    rng, store = np.random.default_rng(seed), Store(root, [range(clips)])
    with store.write(0) as writer:
        writer.facts.update(objects=["frame", "dot"], no_masks=None, state_names=["x", "y"])
        for clip in range(clips):
            states, actions = rng.uniform(-1, 1, (2, FRAMES, 2)).astype(np.float32)
            patches = (states[:, 0] > 0) + GRID * (states[:, 1] > 0)
            tokens = rng.normal(0, 0.05, (FRAMES, GRID**2, WIDTH))
            tokens[..., [X, Y]] = states[:, None]
            tokens[..., DOT] = 5 * np.eye(GRID**2)[patches]
            tokens[..., [ACTION_X, ACTION_Y]] = actions[:, None]
            dot = np.kron(
                tokens[..., DOT].reshape(-1, GRID, GRID), np.ones([MASK_SIDE // GRID] * 2)
            )
            places = [(clip, at, FRAMES - 1 - at) for at in range(FRAMES)]
            for name, rows in dict(
                places=np.array(places),
                inputs=tokens,
                tokens=tokens.astype(np.float16),
                pictures=rng.integers(256, size=(FRAMES, 16, 16, 3), dtype=np.uint8),
                proprio=np.zeros((FRAMES, 0), np.float32),
                states=states,
                actions=actions[:, None],
                masks=np.packbits(np.stack([dot >= 0, dot > 0], axis=1), axis=-1),
            ).items():
                writer.append(name, rows)
    return Clips(store)


class Pushed(VitDynamics):
    """Adds the action to the channels X and Y, and copies the rest."""

    def __init__(self):
        config = DynamicsConfig(regime="dense", history=1, frameskip=1, proprio=False, depth=1)
        super().__init__(config, DynamicsSizes(GRID**2, WIDTH, None, 2, 0))
        self.action_embedder = torch.nn.Identity()

    def forward(self, window, actions, newest_only=False):
        pushes = torch.nn.functional.pad(actions, (0, WIDTH - 2))[:, :, None]
        return Latent(window.visual + pushes, window.proprio)


def signs():
    """An SAE with a unit for each sign of each channel."""
    sae = SparseAutoencoder(WIDTH, 2 * WIDTH, top_k=8).requires_grad_(False)
    sae.encoder.copy_(torch.cat([torch.eye(WIDTH), -torch.eye(WIDTH)]))
    sae.decoder.copy_(sae.encoder.T)
    return sae


class Backbone:
    """Its inputs are the tokens, and its one block passes them on behind a class token."""

    grid, patches, views = (GRID, GRID), GRID**2, 1
    side_by_side = staticmethod(lambda tokens: tokens)
    network = SimpleNamespace(
        vit=SimpleNamespace(blocks=torch.nn.ModuleList([torch.nn.Identity()]))
    )

    def tokens(self, inputs):
        return self.network.vit.blocks[0](torch.nn.functional.pad(255 * inputs, (0, 0, 1, 0)))[
            :, 1:
        ]


def planted_study(root, **settings):
    training, held_out = (planted_clips(root / str(seed), seed) for seed in (0, 1))
    model = SimpleNamespace(dynamics=Pushed(), planner=PlannerConfig(), backbone=Backbone())
    model.compressor = None
    predicting = {"dense": Space(None, model, training, CPU)}
    spaces = {"sparse": Space(signs(), None, training, CPU)} | predicting

    def draw(space, visual):
        """Grey, as bright as the channel X."""
        shades = (128 + 100 * visual[..., 0, X]).to(torch.uint8).numpy()
        return shades[..., None, None, None] * np.ones((16, 16, 3), np.uint8)

    return SimpleNamespace(
        settings=AnalysisConfig(**settings),
        config=SimpleNamespace(sae=SimpleNamespace(top_k=4)),
        device=CPU,
        model=model,
        training=training,
        held_out=held_out,
        spaces=spaces,
        predicting=predicting,
        windows=lambda steps, most: held_out.windows(1, steps, most),
        draw=draw,
    )
