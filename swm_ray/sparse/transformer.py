"""The frame-causal ViT inside the dynamics model."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from swm_ray.config.swm import DynamicsConfig


def frame_causal_mask(frames: int, patches: int, device: torch.device) -> Tensor:
    """True where a token may attend: to its own frame and earlier ones. [T P, T P]."""
    frame = torch.arange(frames * patches, device=device) // patches
    return frame[:, None] >= frame[None, :]


class Block(nn.Module):
    """Pre-norm attention and MLP. The heads' joint width is independent of the token's."""

    def __init__(self, width: int, config: DynamicsConfig) -> None:
        super().__init__()
        self.heads, self.dropout = config.heads, config.dropout
        inner = config.heads * config.head_width
        self.norm = nn.LayerNorm(width)
        self.qkv = nn.Linear(width, 3 * inner, bias=False)
        self.merge = nn.Sequential(nn.Linear(inner, width), nn.Dropout(config.dropout))
        self.mlp = nn.Sequential(
            nn.LayerNorm(width),
            nn.Linear(width, config.mlp_width),
            nn.GELU(),
            nn.Dropout(config.dropout),
            nn.Linear(config.mlp_width, width),
            nn.Dropout(config.dropout),
        )

    def forward(self, tokens: Tensor, mask: Tensor | None) -> Tensor:
        qkv = self.qkv(self.norm(tokens)).unflatten(-1, (3, self.heads, -1))
        query, key, value = qkv.permute(2, 0, 3, 1, 4)
        attended = functional.scaled_dot_product_attention(
            query, key, value, attn_mask=mask, dropout_p=self.dropout if self.training else 0.0
        )
        tokens = tokens + self.merge(attended.transpose(1, 2).flatten(2))
        return tokens + self.mlp(tokens)


class FrameCausalTransformer(nn.Module):
    def __init__(self, width: int, patches: int, config: DynamicsConfig) -> None:
        super().__init__()
        self.position = nn.Parameter(torch.randn(config.history, patches, width))
        self.blocks = nn.ModuleList(Block(width, config) for _ in range(config.depth))
        self.norm = nn.LayerNorm(width)

    def forward(self, tokens: Tensor) -> Tensor:
        """[B, T, P, width] -> the same, for any T up to the history."""
        _, frames, patches, _ = tokens.shape
        mask = frame_causal_mask(frames, patches, tokens.device) if frames > 1 else None
        sequence = (tokens + self.position[:frames]).flatten(1, 2)
        for block in self.blocks:
            sequence = block(sequence, mask)
        return self.norm(sequence).unflatten(1, (frames, patches))
