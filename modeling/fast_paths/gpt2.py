"""GPT-2's fast forward pass, as a language model."""

from typing import Any

from torch import Tensor

from prelingual.modeling.batches import Packed
from prelingual.modeling.fast_paths.attention import Attention
from prelingual.modeling.fast_paths.base import FastPath, look_up_positions, select_targets
from prelingual.modeling.fast_paths.dropout import add_dropped, dropout_rate, dropped


class Gpt2Path(FastPath):
    def encode(self, packed: Packed, attention: Attention) -> Tensor:
        body = self.model.transformer
        hidden = body.wte(packed.ids) + look_up_positions(packed.positions, body.wpe.weight)
        return self.run_layers(body.h, dropped(hidden, body.drop), attention, packed.targets)

    def layer(self, layer: Any, hidden: Tensor, attention: Attention, targets: Tensor | None) -> Tensor:
        block, mlp = layer.attn, layer.mlp
        qkv = block.c_attn(layer.ln_1(hidden)).unflatten(1, (3, block.num_heads, -1))
        attended, hidden = select_targets(targets, attention(qkv, dropout_rate(block.attn_dropout)).flatten(1), hidden)
        hidden = add_dropped(hidden, block.c_proj(attended), block.resid_dropout)
        return add_dropped(hidden, mlp.c_proj(mlp.act(mlp.c_fc(layer.ln_2(hidden)))), mlp.dropout)

    def head(self, hidden: Tensor) -> Tensor:
        return self.model.lm_head(self.model.transformer.ln_f(hidden))
