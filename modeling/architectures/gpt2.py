"""GPT-2, the default for the causal objective."""

from typing import Any

from prelingual.modeling.architectures.base import Architecture
from prelingual.modeling.objectives import CAUSAL
lazy from prelingual.modeling.fast_paths.base import FastPath
lazy from prelingual.modeling.fast_paths.gpt2 import Gpt2Path
lazy from prelingual.modeling.introspection import has_language_head
lazy from prelingual.runs import Json


class Gpt2(Architecture):
    title = "GPT-2"
    objectives = (CAUSAL,)
    ignores_padding = True

    def new_config(self, sizes: Json, positions: int) -> Json:
        config = super().new_config(sizes, positions)
        # Use the exact GELU, like the other architectures, instead of GPT-2's approximation.
        return {"n_inner": config.pop("intermediate_size"), "activation_function": "gelu"} | config

    def dropout_arguments(self, body: float, head: float) -> Json:
        return dict.fromkeys(("embd_pdrop", "attn_pdrop", "resid_pdrop"), body)

    def can_pretrain(self, config: Any) -> bool:
        """The fast forward pass implements only the default scaling of attention scores."""
        return config.scale_attn_weights and not config.scale_attn_by_inverse_layer_idx

    def fast_path(self, model: Any) -> type[FastPath] | None:
        return Gpt2Path if has_language_head(model) else None
