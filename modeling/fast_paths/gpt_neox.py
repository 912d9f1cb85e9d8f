"""GPT-NeoX's fast forward pass, as a language model."""

from typing import Any

from torch import Tensor

from prelingual.modeling.batches import Packed
from prelingual.modeling.fast_paths.attention import Attention, RotaryAttention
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
