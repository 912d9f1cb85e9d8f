"""Self-attention over rows that are concatenated instead of padded, in three implementations."""

from typing import Protocol

import torch
from torch import Tensor
from torch.nn import functional as F

from prelingual.datasets_scripts.tokenization.special_tokens import POSITIONS
from prelingual.modeling.batches import Packed
from prelingual.modeling.fast_paths.dropout import drop

SCORES_PER_GROUP = 15_000
"""About how many attention scores of a small model take a CPU as long as one more group of rows does."""


class Attention(Protocol):
    def __call__(self, qkv: Tensor, dropout: float) -> Tensor:
        """Map queries, keys and values of shape `[tokens, 3, heads, width]` to `[tokens, heads, width]`."""


def plain_attention(packed: Packed, causal: bool, grouped: bool) -> Attention:
    """Choose an implementation by the longest row, for when flash attention is not available."""
    if packed.offsets.diff().max() > POSITIONS:
        return RowAttention(packed, causal)
    return PaddedAttention(packed, causal, grouped)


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

    It uses plain matrix products, which on a CPU are faster than SDPA at these lengths. With `grouped`, rows of similar
    length are padded together, so that a few long rows do not make all the others costly.
    """

    def __init__(self, packed: Packed, causal: bool, grouped: bool) -> None:
        lengths, device = packed.offsets.diff().cpu().long(), packed.offsets.device
        starts = torch.zeros_like(lengths)  # of each row, once padded
        self.shapes: list[tuple[int, int]] = []
        self.biases = []
        self.size = 0
        for rows in _groups_by_length(lengths) if grouped else [torch.arange(len(lengths))]:
            longest = int(lengths[rows].max())
            starts[rows] = self.size + longest * torch.arange(len(rows))
            real = torch.arange(longest) < lengths[rows, None]
            # Padding comes last in its row, so the causal mask already hides it from every real token.
            visible = real.new_ones(longest, longest).tril() if causal else real[:, None, None, :]
            self.biases.append(torch.where(visible, 0.0, -1e30).to(device))  # finite, since a filler row may be empty
            self.shapes.append((len(rows), longest))
            self.size += len(rows) * longest
        self.slots = starts.repeat_interleave(lengths).to(device) + packed.positions

    def __call__(self, qkv: Tensor, dropout: float) -> Tensor:
        padded = qkv.new_zeros(self.size, *qkv.shape[1:])
        padded[self.slots] = qkv  # index_copy_ would keep qkv alive for the backward pass
        groups = padded.split([rows * length for rows, length in self.shapes]) if len(self.shapes) > 1 else [padded]
        outputs = []
        for group, shape, bias in zip(groups, self.shapes, self.biases, strict=True):
            query, key, value = (part.transpose(1, 2) for part in group.unflatten(0, shape).unbind(2))
            scores = torch.add(bias.to(qkv.dtype), query @ key.mT, alpha=qkv.shape[-1] ** -0.5)
            weights, scale = drop(scores.softmax(-1), dropout)
            outputs.append((weights @ value).transpose(1, 2).flatten(0, 1))
        attended = (torch.cat(outputs) if len(outputs) > 1 else outputs[0]).index_select(0, self.slots)
        return attended * scale if dropout else attended


def _groups_by_length(lengths: Tensor) -> tuple[Tensor, ...]:
    """Divide the rows into groups, longest first. A new group starts wherever that saves `SCORES_PER_GROUP` scores."""
    ordered, rows = lengths.sort(descending=True, stable=True)
    starts, longest = [], int(ordered[0])
    for index, length in enumerate(ordered.tolist()):
        if length <= 0.7 * longest and (len(rows) - index) * (longest**2 - length**2) > SCORES_PER_GROUP and length:
            starts.append(index)
            longest = length
    return rows.tensor_split(starts)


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
        """`cos` and `sin` have a row for each token, as the rotary module of `transformers` gives them."""
        self.attention, self.rotated = attention, cos.shape[-1]
        first, second = sin.chunk(2, -1)
        sin = torch.cat([-first, second], -1)
        # Values are turned by an angle of zero, which is faster than taking them out and putting them back.
        self.cos = torch.stack([cos, cos, torch.ones_like(cos)], 1)[:, :, None]
        self.sin = torch.stack([sin, sin, torch.zeros_like(sin)], 1)[:, :, None]

    def __call__(self, qkv: Tensor, dropout: float) -> Tensor:
        is_whole = self.rotated == qkv.shape[-1]
        part = qkv if is_whole else qkv[..., : self.rotated]
        swapped = part.unflatten(-1, (2, -1)).flip(-2).flatten(-2)
        part = torch.addcmul(part * self.cos.to(qkv.dtype), swapped, self.sin.to(qkv.dtype)).to(qkv.dtype)
        return self.attention(part if is_whole else torch.cat([part, qkv[..., self.rotated :]], -1), dropout)
