"""RoBERTa's fast forward pass, under a head for tokens or for whole rows."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from prelingual.modeling.batches import Packed
from prelingual.modeling.fast_paths.attention import Attention
from prelingual.modeling.fast_paths.base import FastPath, at, look_up_places
from prelingual.modeling.fast_paths.dropout import add_dropped, dropped, rate


class RobertaPath(FastPath):
    def encode(self, packed: Packed, attention: Attention) -> Tensor:
        embeddings = self.model.roberta.embeddings
        places = embeddings.position_embeddings.weight[embeddings.padding_idx + 1 :]
        places = places + embeddings.token_type_embeddings.weight[0]
        hidden = embeddings.LayerNorm(embeddings.word_embeddings(packed.ids) + look_up_places(packed.positions, places))
        return self.through(
            self.model.roberta.encoder.layer, dropped(hidden, embeddings.dropout), attention, packed.targets
        )

    def layer(self, layer: Any, hidden: Tensor, attention: Attention, targets: Tensor | None) -> Tensor:
        heads = layer.attention.self
        projections = heads.query, heads.key, heads.value
        weight, bias = torch.cat([each.weight for each in projections]), torch.cat([each.bias for each in projections])
        qkv = F.linear(hidden, weight, bias).unflatten(1, (3, heads.num_attention_heads, -1))
        attended, hidden = at(targets, attention(qkv, rate(heads.dropout)).flatten(1), hidden)
        hidden = _add_and_norm(layer.attention.output, attended, hidden)
        return _add_and_norm(layer.output, layer.intermediate(hidden), hidden)

    def head(self, hidden: Tensor) -> Tensor:
        return self.model.lm_head(hidden) if hasattr(self.model, "lm_head") else self.model.classifier(hidden[:, None])


def _add_and_norm(block: Any, update: Tensor, residual: Tensor) -> Tensor:
    return block.LayerNorm(add_dropped(residual, block.dense(update), block.dropout))
