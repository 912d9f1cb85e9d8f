"""RoBERTa's forward pass on the stock modules' weights, without the work that no loss depends on.

Padding is never embedded, and whatever follows the last attention runs on the target positions alone.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from prelingual.modeling.architectures import max_length_of
from prelingual.modeling.attention import Attention, FlashAttention, plain_attention
from prelingual.modeling.batches import Packed
from prelingual.modeling.dropout import drop
from prelingual.modeling.heads import losses_of


class Roberta:
    """Wraps a stock `RobertaForMaskedLM` or `RobertaForSequenceClassification`."""

    def __init__(self, model: Any, bf16: bool = False, flash: bool = False, compiled: bool = False) -> None:
        self.model, self.bf16, self.flash = model, bf16, flash
        # One layer is compiled and serves them all, which takes seconds where the whole model takes minutes.
        self._layer = torch.compile(_layer, dynamic=True) if compiled else _layer
        self._losses = torch.compile(_losses, dynamic=True) if compiled else _losses

    def outputs(self, packed: Packed) -> Tensor:
        """The logits at each target."""
        with self._autocast(packed):
            return _head(self.model, self._encode(packed))

    def losses(self, packed: Packed) -> Tensor:
        with self._autocast(packed):
            return self._losses(self.model, self._encode(packed), packed.labels)

    def _encode(self, packed: Packed) -> Tensor:
        attention = FlashAttention(packed, max_length_of(self.model.config)) if self.flash else plain_attention(packed)
        hidden = _embed(self.model.roberta.embeddings, packed)
        *layers, last = self.model.roberta.encoder.layer
        for layer in layers:
            hidden = self._layer(layer, hidden, attention, None)
        return self._layer(last, hidden, attention, packed.targets)

    def _autocast(self, packed: Packed) -> torch.autocast:
        # Each weight is used once, so a cache of casts gains nothing, and a CUDA graph must not have one.
        return torch.autocast(packed.ids.device.type, torch.bfloat16, enabled=self.bf16, cache_enabled=False)


def _embed(embeddings: Any, packed: Packed) -> Tensor:
    places = embeddings.position_embeddings.weight[embeddings.padding_idx + 1 :]
    places = places + embeddings.token_type_embeddings.weight[0]
    look_up = look_up_by_product if places.is_cuda else F.embedding
    hidden = embeddings.LayerNorm(embeddings.word_embeddings(packed.ids) + look_up(packed.positions, places))
    hidden, scale = drop(hidden, _rate(embeddings.dropout))
    return hidden * scale


def look_up_by_product(indices: Tensor, table: Tensor) -> Tensor:
    """`F.embedding` for a small table. On CUDA, its gradient for one differs from run to run in a large batch."""
    chosen = indices[:, None] == torch.arange(len(table), device=table.device)
    with torch.autocast(table.device.type, enabled=False):
        return chosen.to(table.dtype) @ table


def _layer(layer: Any, hidden: Tensor, attention: Attention, targets: Tensor | None) -> Tensor:
    heads = layer.attention.self
    projections = heads.query, heads.key, heads.value
    weight, bias = torch.cat([each.weight for each in projections]), torch.cat([each.bias for each in projections])
    qkv = F.linear(hidden, weight, bias).unflatten(1, (3, heads.num_attention_heads, -1))
    attended = attention(qkv, _rate(heads.dropout)).flatten(1)
    if targets is not None:
        attended, hidden = attended.index_select(0, targets), hidden.index_select(0, targets)
    hidden = _add_and_norm(layer.attention.output, attended, hidden)
    return _add_and_norm(layer.output, layer.intermediate(hidden), hidden)


def _add_and_norm(block: Any, update: Tensor, residual: Tensor) -> Tensor:
    update, scale = drop(block.dense(update), _rate(block.dropout))
    return block.LayerNorm(torch.add(residual, update, alpha=scale))


def _head(model: Any, hidden: Tensor) -> Tensor:
    return model.lm_head(hidden) if hasattr(model, "lm_head") else model.classifier(hidden[:, None])


def _losses(model: Any, hidden: Tensor, labels: Tensor) -> Tensor:
    return losses_of(_head(model, hidden), labels)


def _rate(dropout: nn.Dropout) -> float:
    return dropout.p if dropout.training else 0.0
