"""The fast forward pass of Llama and Qwen3, as a language model or as a sequence classifier."""

from typing import Any

import torch
from torch import Tensor

from prelingual.modeling.batches import Packed
from prelingual.modeling.fast_paths.attention import Attention, RotaryAttention
from prelingual.modeling.fast_paths.base import FastPath, select_targets, target_rows


class LlamaPath(FastPath):
    groups_rows = True

    def encode(self, packed: Packed, attention: Attention) -> Tensor:
        body = self.model.model
        hidden = body.embed_tokens(packed.ids)
        cos, sin = body.rotary_emb(hidden, packed.positions[None])
        # A classifier reads a row's last token, the only one that sees all the others.
        targets = packed.targets if self.predicts_tokens else packed.offsets[target_rows(packed) + 1].long() - 1
        return self.run_layers(body.layers, hidden, RotaryAttention(attention, cos[0], sin[0]), targets)

    def layer(self, layer: Any, hidden: Tensor, attention: Attention, targets: Tensor | None) -> Tensor:
        block = layer.self_attn
        normed = layer.input_layernorm(hidden)
        projections = block.q_proj, block.k_proj, block.v_proj
        query, key, value = (project(normed).unflatten(1, (-1, block.head_dim)) for project in projections)
        if hasattr(block, "q_norm"):  # Qwen3
            query, key = block.q_norm(query).to(value.dtype), block.k_norm(key).to(value.dtype)
        if (groups := block.num_key_value_groups) > 1:
            key, value = (part[:, :, None].expand(-1, -1, groups, -1).flatten(1, 2) for part in (key, value))
        dropout = block.attention_dropout if block.training else 0.0
        attended = attention(torch.stack([query, key, value], 1), dropout).flatten(1)
        attended, hidden = select_targets(targets, attended, hidden)
        hidden = hidden + block.o_proj(attended)
        return hidden + layer.mlp(layer.post_attention_layernorm(hidden))

    def head(self, hidden: Tensor) -> Tensor:
        output_layer = self.model.lm_head if self.predicts_tokens else self.model.score
        return output_layer(self.model.model.norm(hidden))
