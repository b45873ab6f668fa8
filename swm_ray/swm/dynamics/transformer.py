"""The frame-causal ViT inside the dynamics model."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from swm_ray.swm.settings import DynamicsConfig

Memory = list[list[Tensor]]  # by block and frame, keys and values [2, B, heads, P, head_width]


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
        return self._mix(tokens, query, key, value, mask)

    def advance(self, tokens: Tensor, earlier: list[Tensor], output: bool) -> Tensor:
        """One frame [B, P, width], which sees `earlier` frames' keys and values and joins them.

        Their batch may be one. Without `output`, only the keys and values are computed.
        """
        weight = self.qkv.weight if output else self.qkv.weight[len(self.qkv.weight) // 3 :]
        parts = functional.linear(self.norm(tokens), weight)
        parts = parts.unflatten(-1, (2 + output, self.heads, -1)).permute(2, 0, 3, 1, 4)
        earlier.append(pairs := parts[-2:])
        if not output:
            return tokens
        if len(earlier) > 1:
            pairs = torch.cat([frame.expand_as(pairs) for frame in earlier], dim=3)
        return self._mix(tokens, parts[0], pairs[0], pairs[1], None)

    def _mix(
        self, tokens: Tensor, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None
    ) -> Tensor:
        attended = functional.scaled_dot_product_attention(
            query, key, value, attn_mask=mask, dropout_p=self.dropout if self.training else 0.0
        )
        tokens = tokens + self.merge(attended.transpose(1, 2).flatten(2))
        return tokens + self.mlp(tokens)


class FrameCausalTransformer(nn.Module):
    def __init__(self, width: int, patches: int, config: DynamicsConfig) -> None:
        super().__init__()
        self.config = config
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

    def empty_memory(self) -> Memory:
        return [[] for _ in self.blocks]

    def advance(self, tokens: Tensor, memory: Memory, output: bool) -> Tensor:
        """Add a window's next frame [B, P, width] to `memory`. With `output`, as in `forward`."""
        tokens = tokens + self.position[len(memory[0])]
        for block, earlier in zip(self.blocks, memory, strict=True):
            assert isinstance(block, Block)
            tokens = block.advance(tokens, earlier, output or earlier is not memory[-1])
        return self.norm(tokens) if output else tokens

    def flops(self, earlier: int, output: bool) -> int:
        """Of the matrix products in `advance`, for a batch of one after `earlier` frames."""
        config, (_, patches, width) = self.config, self.position.shape
        inner = config.heads * config.head_width
        block = width * (4 * inner + 2 * config.mlp_width) + 2 * (earlier + 1) * patches * inner
        last = block if output else 2 * width * inner
        return 2 * patches * ((config.depth - 1) * block + last)
