"""RoBERTa's fast forward pass, as a language model or as a sequence classifier."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from prelingual.modeling.batches import Packed
from prelingual.modeling.fast_paths.attention import Attention
from prelingual.modeling.fast_paths.base import FastPath, look_up_positions, select_targets
from prelingual.modeling.fast_paths.dropout import add_dropped, dropout_rate, dropped


class RobertaPath(FastPath):
    def encode(self, packed: Packed, attention: Attention) -> Tensor:
        embeddings = self.model.roberta.embeddings
        position_table = embeddings.position_embeddings.weight[embeddings.padding_idx + 1 :]
        position_table = position_table + embeddings.token_type_embeddings.weight[0]
        hidden = embeddings.LayerNorm(
            embeddings.word_embeddings(packed.ids) + look_up_positions(packed.positions, position_table)
        )
        return self.run_layers(
            self.model.roberta.encoder.layer, dropped(hidden, embeddings.dropout), attention, packed.targets
        )

    def layer(self, layer: Any, hidden: Tensor, attention: Attention, targets: Tensor | None) -> Tensor:
        block = layer.attention.self
        projections = block.query, block.key, block.value
        weight, bias = torch.cat([each.weight for each in projections]), torch.cat([each.bias for each in projections])
        qkv = F.linear(hidden, weight, bias).unflatten(1, (3, block.num_attention_heads, -1))
        attended, hidden = select_targets(targets, attention(qkv, dropout_rate(block.dropout)).flatten(1), hidden)
        hidden = _add_and_norm(layer.attention.output, attended, hidden)
        return _add_and_norm(layer.output, layer.intermediate(hidden), hidden)

    def head(self, hidden: Tensor) -> Tensor:
        return self.model.lm_head(hidden) if self.predicts_tokens else self.model.classifier(hidden[:, None])


def _add_and_norm(block: Any, update: Tensor, residual: Tensor) -> Tensor:
    return block.LayerNorm(add_dropped(residual, block.dense(update), block.dropout))
