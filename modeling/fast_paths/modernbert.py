"""ModernBERT's fast forward pass, as a language model or a sequence classifier, with full attention in every layer."""

from typing import Any

import torch
from torch import Tensor

from prelingual.modeling.batches import Packed
from prelingual.modeling.fast_paths.attention import Attention, RotaryAttention
from prelingual.modeling.fast_paths.base import FastPath, select_targets, target_rows
from prelingual.modeling.fast_paths.dropout import dropped


class ModernBertPath(FastPath):
    groups_rows = True

    def encode(self, packed: Packed, attention: Attention) -> Tensor:
        body = self.model.model
        hidden = dropped(body.embeddings.norm(body.embeddings.tok_embeddings(packed.ids)), body.embeddings.drop)
        cos, sin = body.rotary_emb(hidden, packed.positions[None], "full_attention")
        attention = RotaryAttention(attention, cos[0], sin[0])
        if self.predicts_tokens or self.model.config.classifier_pooling == "cls":
            return body.final_norm(self.run_layers(body.layers, hidden, attention, packed.targets))
        hidden = body.final_norm(self.run_layers(body.layers, hidden, attention, None))
        sums = torch.segment_reduce(hidden, "sum", offsets=packed.offsets, unsafe=True)
        rows = target_rows(packed)
        return sums.index_select(0, rows) / packed.offsets.diff()[rows, None]

    def layer(self, layer: Any, hidden: Tensor, attention: Attention, targets: Tensor | None) -> Tensor:
        block, mlp = layer.attn, layer.mlp
        qkv = block.Wqkv(layer.attn_norm(hidden)).unflatten(1, (3, -1, block.head_dim))
        dropout = block.attention_dropout if block.training else 0.0
        attended, hidden = select_targets(targets, attention(qkv, dropout).flatten(1), hidden)
        hidden = hidden + block.out_drop(block.Wo(attended))
        inputs, gate = mlp.Wi(layer.mlp_norm(hidden)).chunk(2, -1)
        return hidden + mlp.Wo(dropped(mlp.act(inputs) * gate, mlp.drop))

    def head(self, hidden: Tensor) -> Tensor:
        model = self.model
        hidden = model.head(hidden)
        return model.decoder(hidden) if self.predicts_tokens else model.classifier(model.drop(hidden))
