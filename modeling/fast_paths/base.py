"""What the fast forward passes share. They use the stock modules' weights, and skip the work that no loss depends on.

Padding is never embedded, and whatever follows the last attention runs on the target positions alone.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

from prelingual.modeling.architectures import objective_of
from prelingual.modeling.batches import Packed
from prelingual.modeling.fast_paths.attention import Attention, FlashAttention, plain_attention
from prelingual.modeling.heads import losses_of
from prelingual.modeling.introspection import max_length_of

CPU_LOGITS_AT_ONCE = 2**21


class FastPath(ABC):
    def __init__(self, model: Any, bf16: bool = False, flash: bool = False, compiled: bool = False) -> None:
        self.model, self.bf16, self.flash = model, bf16, flash
        self.causal = objective_of(model.config).causal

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
        if self.flash:
            return FlashAttention(packed, max_length_of(self.model.config), self.causal)
        return plain_attention(packed, self.causal)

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
