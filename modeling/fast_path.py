"""What the fast forward passes share. They use the stock modules' weights, and skip the work that no loss depends on.

Padding is never embedded, and whatever follows the last attention runs on the target positions alone.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

from prelingual.datasets_scripts.tokenization.special_tokens import POSITIONS
from prelingual.modeling.architectures.base import is_causal, max_length_of
from prelingual.modeling.batches import Packed
from prelingual.modeling.heads import losses_of

CPU_LOGITS_AT_ONCE = 2**21


class FastPath(ABC):
    def __init__(self, model: Any, bf16: bool = False, flash: bool = False, compiled: bool = False) -> None:
        self.model, self.bf16, self.flash = model, bf16, flash

        def prepared(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
            return torch.compile(function, dynamic=True) if compiled else function

        # One layer is compiled and serves them all, which takes seconds where the whole model takes minutes.
        self._layer, self._losses = prepared(self.layer), prepared(self._head_losses)

    @abstractmethod
    def encode(self, packed: Packed, attention: Attention) -> Tensor:
        """The last layer's output at each target."""

    @abstractmethod
    def layer(self, layer: Any, hidden: Tensor, attention: Attention, targets: Tensor | None) -> Tensor: ...

    @abstractmethod
    def head(self, hidden: Tensor) -> Tensor: ...

    def outputs(self, packed: Packed) -> Tensor:
        """The logits at each target."""
        with self._autocast(packed):
            return self.head(self.encode(packed, self._attention(packed)))

    def losses(self, packed: Packed) -> Tensor:
        with self._autocast(packed):
            return self._losses(self.encode(packed, self._attention(packed)), packed.labels)

    def through(self, layers: Any, hidden: Tensor, attention: Attention, targets: Tensor) -> Tensor:
        *earlier, last = layers
        for layer in earlier:
            hidden = self._layer(layer, hidden, attention, None)
        return self._layer(last, hidden, attention, targets)

    def _head_losses(self, hidden: Tensor, labels: Tensor) -> Tensor:
        logits = self.head(hidden)
        if logits.is_cuda or logits.numel() <= 2 * CPU_LOGITS_AT_ONCE:
            return losses_of(logits, labels)
        # The loss and its gradient take four fp32 copies of the logits, so each part's are made when they are needed.
        rows = -(-CPU_LOGITS_AT_ONCE // logits.shape[1])
        parts = zip(logits.split(rows), labels.split(rows), strict=True)
        return torch.cat([checkpoint(losses_of, *part, use_reentrant=False) for part in parts])

    def _attention(self, packed: Packed) -> Attention:
        config = self.model.config
        if self.flash:
            return FlashAttention(packed, max_length_of(config), is_causal(config))
        return plain_attention(packed, is_causal(config))

    def _autocast(self, packed: Packed) -> torch.autocast:
        # Each weight is used once, so a cache of casts gains nothing, and a CUDA graph must not have one.
        return torch.autocast(packed.ids.device.type, torch.bfloat16, enabled=self.bf16, cache_enabled=False)


def look_up_places(indices: Tensor, table: Tensor) -> Tensor:
    return look_up_by_product(indices, table) if table.is_cuda else F.embedding(indices, table)


def look_up_by_product(indices: Tensor, table: Tensor) -> Tensor:
    """`F.embedding` for a small table. On CUDA, its gradient for one differs from run to run in a large batch."""
    chosen = indices[:, None] == torch.arange(len(table), device=table.device)
    with torch.autocast(table.device.type, enabled=False):
        return chosen.to(table.dtype) @ table


def at(targets: Tensor | None, *tensors: Tensor) -> tuple[Tensor, ...]:
    return tensors if targets is None else tuple(tensor.index_select(0, targets) for tensor in tensors)


class Attention(Protocol):
    def __call__(self, qkv: Tensor, dropout: float) -> Tensor:
        """From `[tokens, 3, heads, width]` to `[tokens, heads, width]`."""


def plain_attention(packed: Packed, causal: bool) -> Attention:
    return (RowAttention if packed.offsets.diff().max() > POSITIONS else PaddedAttention)(packed, causal)


class RowAttention:
    """For long rows, one at a time: no padding, and without dropout no matrix of scores in memory."""

    def __init__(self, packed: Packed, causal: bool) -> None:
        self.lengths, self.causal = [length for length in packed.offsets.diff().tolist() if length], causal

    def __call__(self, qkv: Tensor, dropout: float) -> Tensor:
        rows = (row.permute(1, 2, 0, 3)[:, None] for row in qkv.split(self.lengths))
        attended = [
            F.scaled_dot_product_attention(q, k, v, dropout_p=dropout, is_causal=self.causal) for q, k, v in rows
        ]
        return torch.cat([row[0].transpose(0, 1) for row in attended])


class PaddedAttention:
    """For any device. Rows are padded here and nowhere else; on a CPU, plain products beat SDPA at these lengths."""

    def __init__(self, packed: Packed, causal: bool) -> None:
        lengths = packed.offsets.diff()
        self.shape = len(lengths), int(lengths.max())
        real = torch.arange(self.shape[1], device=lengths.device) < lengths[:, None]
        self.slots = real.flatten().nonzero().squeeze(1)
        # Padding comes last in its row, so a token that looks only backward never meets it.
        seen = real.new_ones(self.shape[1], self.shape[1]).tril() if causal else real[:, None, None, :]
        self.bias = torch.where(seen, 0.0, -1e30)  # finite, since a filler row may be empty

    def __call__(self, qkv: Tensor, dropout: float) -> Tensor:
        rows, length = self.shape
        grid = qkv.new_zeros(rows * length, *qkv.shape[1:])
        grid[self.slots] = qkv  # index_copy_ would keep qkv alive for the backward pass
        query, key, value = (part.transpose(1, 2) for part in grid.unflatten(0, self.shape).unbind(2))
        scores = torch.add(self.bias.to(qkv.dtype), query @ key.mT, alpha=qkv.shape[-1] ** -0.5)
        weights, scale = drop(scores.softmax(-1), dropout)
        attended = (weights @ value).transpose(1, 2).flatten(0, 1).index_select(0, self.slots)
        return attended * scale if dropout else attended


class FlashAttention:
    """For CUDA in bf16: no padding, and nothing read back to the host, so that a CUDA graph can hold it."""

    def __init__(self, packed: Packed, max_length: int, causal: bool) -> None:
        self.offsets, self.max_length, self.causal = packed.offsets, max_length, causal

    def __call__(self, qkv: Tensor, dropout: float) -> Tensor:
        # torch.nn.attention.varlen wraps this operator, but leaves out its dropout.
        return torch.ops.aten._flash_attention_forward(
            *qkv.unbind(1), self.offsets, self.offsets, self.max_length, self.max_length, dropout, self.causal, False
        )[0]


LEVELS = 2**16


def drop(x: Tensor, p: float) -> tuple[Tensor, float]:
    """`x` with a share `p` zeroed, and the factor that restores its mean, for the caller to apply where it is cheap."""
    if not p:
        return x, 1.0
    if x.device.type != "cpu":
        return F.dropout(x, p), 1.0
    cut = min(round(p * LEVELS), LEVELS - 1)  # 16 bits hold p to within 0.00001
    bits = np.random.SFC64(int(torch.randint(2**62, ()))).random_raw(-(-x.numel() // 4))
    keep = bits.view(np.uint16)[: x.numel()] >= cut
    return x * torch.from_numpy(keep.view(np.uint8)).view(x.shape).to(x.dtype), LEVELS / (LEVELS - cut)


def rate(dropout: nn.Dropout) -> float:
    return dropout.p if dropout.training else 0.0


def dropped(x: Tensor, dropout: nn.Dropout) -> Tensor:
    x, scale = drop(x, rate(dropout))
    return x if scale == 1 else x * scale


def add_dropped(residual: Tensor, update: Tensor, dropout: nn.Dropout) -> Tensor:
    update, scale = drop(update, rate(dropout))
    return torch.add(residual, update, alpha=scale)
