"""DINO-WM's procedure for scoring candidates, written plainly, on a dense model's weights."""

import torch
from torch import Tensor

from swm_ray.swm.dynamics.transformer import Block, frame_causal_mask
from swm_ray.swm.dynamics.vit import Latent, VitDynamics


def plain_block(block: Block, tokens: Tensor, mask: Tensor) -> Tensor:
    """With the attention matrix written out."""
    query, key, value = (
        part.unflatten(-1, (block.heads, -1)).transpose(1, 2)
        for part in block.qkv(block.norm(tokens)).chunk(3, dim=-1)
    )
    scores = query @ key.transpose(-1, -2) * query.shape[-1] ** -0.5
    weights = scores.masked_fill(~mask, -torch.inf).softmax(dim=-1)
    tokens = tokens + block.merge((weights @ value).transpose(1, 2).flatten(2))
    return tokens + block.mlp(tokens)


def plain_costs(
    model: VitDynamics, ends: Latent, proprio_weight: float, candidates: Tensor
) -> Tensor:
    """From the first of two frames toward the second. Each step recomputes its whole window."""
    transformer, patches, count = model.transformer, model.sizes.patches, len(candidates)
    state = torch.cat([ends.visual[:, 0], ends.proprio[:, :1].expand(-1, patches, -1)], dim=-1)
    state, frames = state.expand(count, -1, -1), []
    for action in model.action_embedder(model.joined(candidates)).split(1, dim=1):
        frames.append(torch.cat([state, action.expand(-1, patches, -1)], dim=-1))
        window = torch.stack(frames[-model.config.history :], dim=1)
        mask = frame_causal_mask(window.shape[1], patches, window.device)
        tokens = (window + transformer.position[: window.shape[1]]).flatten(1, 2)
        for block in transformer.blocks:
            assert isinstance(block, Block)
            tokens = plain_block(block, tokens, mask)
        visual, proprio, _ = transformer.norm(tokens)[:, -patches:].split(
            [model.width, model.proprio_width, action.shape[-1]], dim=-1
        )
        proprio = proprio.mean(dim=1, keepdim=True)
        state = torch.cat([visual, proprio.expand(-1, patches, -1)], dim=-1)
    cost = (visual - ends.visual[:, 1]).square().mean(dim=(1, 2))
    if proprio_weight:
        cost = cost + proprio_weight * (proprio - ends.proprio[:, 1:]).square().mean(dim=(1, 2))
    return cost
