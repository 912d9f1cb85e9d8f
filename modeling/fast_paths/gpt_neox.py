"""GPT-NeoX's fast forward pass, as a language model."""

from typing import Any

import torch
from torch import Tensor

from prelingual.modeling.batches import Packed
from prelingual.modeling.fast_paths.attention import Attention
from prelingual.modeling.fast_paths.base import FastPath, select_targets
from prelingual.modeling.fast_paths.dropout import add_dropped, dropped


class GptNeoXPath(FastPath):
    def encode(self, packed: Packed, attention: Attention) -> Tensor:
        body = self.model.gpt_neox
        hidden = dropped(body.embed_in(packed.ids), body.emb_dropout)
        cos, sin = body.rotary_emb(hidden, packed.positions[None])
        return self.run_layers(body.layers, hidden, RotaryAttention(attention, cos[0], sin[0]), packed.targets)

    def layer(self, layer: Any, hidden: Tensor, attention: Attention, targets: Tensor | None) -> Tensor:
        block = layer.attention
        qkv = (
            block.query_key_value(layer.input_layernorm(hidden)).unflatten(1, (-1, 3, block.head_size)).transpose(1, 2)
        )
        dropout = block.attention_dropout if block.training else 0.0
        attended, hidden = select_targets(targets, attention(qkv, dropout).flatten(1), hidden)
        updated = add_dropped(hidden, block.dense(attended), layer.post_attention_dropout)
        mlp_input = layer.post_attention_layernorm(hidden if layer.use_parallel_residual else updated)
        return add_dropped(updated, layer.mlp(mlp_input), layer.post_mlp_dropout)

    def head(self, hidden: Tensor) -> Tensor:
        return self.model.get_output_embeddings()(self.model.gpt_neox.final_layer_norm(hidden))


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
