"""Self-attention over rows that are concatenated instead of padded, in three implementations."""

from typing import Protocol

import torch
from torch import Tensor
from torch.nn import functional as F

from prelingual.datasets_scripts.tokenization.special_tokens import POSITIONS
from prelingual.modeling.batches import Packed
from prelingual.modeling.fast_paths.dropout import drop


class Attention(Protocol):
    def __call__(self, qkv: Tensor, dropout: float) -> Tensor:
        """Map queries, keys and values of shape `[tokens, 3, heads, width]` to `[tokens, heads, width]`."""


def plain_attention(packed: Packed, causal: bool) -> Attention:
    """Choose an implementation by the longest row, for when flash attention is not available."""
    if packed.offsets.diff().max() > POSITIONS:
        return RowAttention(packed, causal)
    return PaddedAttention(packed, causal)


class RowAttention:
    """Attends within one row at a time, for long rows. It needs no padding, and without dropout no score matrix."""

    def __init__(self, packed: Packed, causal: bool) -> None:
        self.lengths = [length for length in packed.offsets.diff().tolist() if length]
        self.causal = causal

    def __call__(self, qkv: Tensor, dropout: float) -> Tensor:
        rows = (row.permute(1, 2, 0, 3)[:, None] for row in qkv.split(self.lengths))
        attended = [
            F.scaled_dot_product_attention(q, k, v, dropout_p=dropout, is_causal=self.causal) for q, k, v in rows
        ]
        return torch.cat([row[0].transpose(0, 1) for row in attended])


class PaddedAttention:
    """Pads short rows for the attention step only, on any device.

    It uses plain matrix products, which on a CPU are faster than SDPA at these lengths.
    """

    def __init__(self, packed: Packed, causal: bool) -> None:
        lengths = packed.offsets.diff()
        self.shape = len(lengths), int(lengths.max())
        real = torch.arange(self.shape[1], device=lengths.device) < lengths[:, None]
        self.slots = real.flatten().nonzero().squeeze(1)
        # Padding comes last in its row, so the causal mask already hides it from every real token.
        visible = real.new_ones(self.shape[1], self.shape[1]).tril() if causal else real[:, None, None, :]
        self.bias = torch.where(visible, 0.0, -1e30)  # finite, since a filler row may be empty

    def __call__(self, qkv: Tensor, dropout: float) -> Tensor:
        rows, length = self.shape
        padded = qkv.new_zeros(rows * length, *qkv.shape[1:])
        padded[self.slots] = qkv  # index_copy_ would keep qkv alive for the backward pass
        query, key, value = (part.transpose(1, 2) for part in padded.unflatten(0, self.shape).unbind(2))
        scores = torch.add(self.bias.to(qkv.dtype), query @ key.mT, alpha=qkv.shape[-1] ** -0.5)
        weights, scale = drop(scores.softmax(-1), dropout)
        attended = (weights @ value).transpose(1, 2).flatten(0, 1).index_select(0, self.slots)
        return attended * scale if dropout else attended


class FlashAttention:
    """Flash attention, for CUDA in bf16. It needs no padding and no copy to the host, so it fits in a CUDA graph."""

    def __init__(self, packed: Packed, max_length: int, causal: bool) -> None:
        self.offsets, self.max_length, self.causal = packed.offsets, max_length, causal

    def __call__(self, qkv: Tensor, dropout: float) -> Tensor:
        # torch.nn.attention.varlen wraps this operator, but leaves out its dropout.
        return torch.ops.aten._flash_attention_forward(
            *qkv.unbind(1), self.offsets, self.offsets, self.max_length, self.max_length, dropout, self.causal, False
        )[0]


class RotaryAttention:
    """Applies rotary position embeddings to the first features of each query and key, and then attends."""

    def __init__(self, attention: Attention, cos: Tensor, sin: Tensor) -> None:
        self.attention, self.cos, self.sin = attention, cos[:, None, None], sin[:, None, None]

    def __call__(self, qkv: Tensor, dropout: float) -> Tensor:
        part = qkv[:, :2, :, : self.cos.shape[-1]]
        first, second = part.chunk(2, -1)
        rotated = qkv.clone(memory_format=torch.contiguous_format)
        rotated[:, :2, :, : self.cos.shape[-1]] = part * self.cos + torch.cat([-second, first], -1) * self.sin
        return self.attention(rotated, dropout)
