"""The base class of the fast forward passes, which use the stock modules' weights but skip unneeded work.

Padding is never embedded, and everything after the last attention runs only on the target positions.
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
from prelingual.modeling.heads import per_target_losses
from prelingual.modeling.introspection import has_language_head, max_length_of

CPU_LOGITS_AT_ONCE = 2**21


class FastPath(ABC):
    """A subclass implements `encode`, `layer` and `head` for one architecture."""

    groups_rows = False
    """Whether attention pads rows in groups of similar length. Dropout's masks depend on it, and so do stored runs."""

    def __init__(self, model: Any, bf16: bool = False, flash: bool = False, compiled: bool = False) -> None:
        self.model, self.bf16, self.flash = model, bf16, flash
        self.causal = objective_of(model.config).causal
        self.predicts_tokens = has_language_head(model)

        def maybe_compile(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
            return torch.compile(function, dynamic=True) if compiled else function

        # Compiling one layer function for all layers takes seconds, where compiling the whole model takes minutes.
        self._layer, self._losses = maybe_compile(self.layer), maybe_compile(self._head_losses)

    @abstractmethod
    def encode(self, packed: Packed, attention: Attention) -> Tensor:
        """Return the last layer's output at each target."""

    @abstractmethod
    def layer(self, layer: Any, hidden: Tensor, attention: Attention, targets: Tensor | None) -> Tensor:
        """Apply one transformer layer. If `targets` is given, return its output only at those positions."""

    @abstractmethod
    def head(self, hidden: Tensor) -> Tensor:
        """Turn the last layer's output into logits."""

    def outputs(self, packed: Packed) -> Tensor:
        """Return the logits at each target."""
        with self._autocast(packed):
            return self.head(self.encode(packed, self._attention(packed)))

    def losses(self, packed: Packed) -> Tensor:
        """Return the loss at each target."""
        with self._autocast(packed):
            return self._losses(self.encode(packed, self._attention(packed)), packed.labels)

    def run_layers(self, layers: Any, hidden: Tensor, attention: Attention, targets: Tensor | None) -> Tensor:
        """Apply all the layers in order, and return the last one's output at the targets, or else everywhere."""
        *earlier, last = layers
        for layer in earlier:
            hidden = self._layer(layer, hidden, attention, None)
        return self._layer(last, hidden, attention, targets)

    def _head_losses(self, hidden: Tensor, labels: Tensor) -> Tensor:
        logits = self.head(hidden)
        if logits.is_cuda or logits.numel() <= 2 * CPU_LOGITS_AT_ONCE:
            return per_target_losses(logits, labels)
        # The loss and its gradient need four fp32 copies of the logits. Checkpointing makes them one chunk at a time.
        rows = -(-CPU_LOGITS_AT_ONCE // logits.shape[1])
        parts = zip(logits.split(rows), labels.split(rows), strict=True)
        return torch.cat([checkpoint(per_target_losses, *part, use_reentrant=False) for part in parts])

    def _attention(self, packed: Packed) -> Attention:
        if self.flash:
            return FlashAttention(packed, max_length_of(self.model.config), self.causal)
        return plain_attention(packed, self.causal, self.groups_rows and not packed.ids.is_cuda)

    def _autocast(self, packed: Packed) -> torch.autocast:
        # Autocast's cache is off: each weight is used only once, and CUDA graphs do not allow the cache.
        return torch.autocast(packed.ids.device.type, torch.bfloat16, enabled=self.bf16, cache_enabled=False)


def look_up_positions(indices: Tensor, table: Tensor) -> Tensor:
    """Look up position embeddings, in a way whose gradient is the same in every run."""
    return look_up_by_product(indices, table) if table.is_cuda else F.embedding(indices, table)


def look_up_by_product(indices: Tensor, table: Tensor) -> Tensor:
    """Compute `F.embedding` for a small table as a product with one-hot rows.

    On CUDA, the gradient of `F.embedding` for a small table and a large batch differs from run to run.
    """
    chosen = indices[:, None] == torch.arange(len(table), device=table.device)
    with torch.autocast(table.device.type, enabled=False):
        return chosen.to(table.dtype) @ table


def target_rows(packed: Packed) -> Tensor:
    """Return the number of the row that each target is in."""
    return torch.searchsorted(packed.offsets.long(), packed.targets, right=True) - 1


def select_targets(targets: Tensor | None, *tensors: Tensor) -> tuple[Tensor, ...]:
    """Keep only the target positions of each tensor, or all positions if `targets` is None."""
    return tensors if targets is None else tuple(tensor.index_select(0, targets) for tensor in tensors)
