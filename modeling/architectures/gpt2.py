"""GPT-2, a decoder with learned positions."""

from typing import Any

from prelingual.modeling.architectures.base import Architecture, PartNames
from prelingual.modeling.objectives import CAUSAL
lazy from prelingual.modeling.fast_paths.base import FastPath
lazy from prelingual.modeling.fast_paths.gpt2 import Gpt2Path
lazy from prelingual.modeling.introspection import has_language_head
lazy from prelingual.runs import Json


class Gpt2(Architecture):
    title = "GPT-2"
    objectives = (CAUSAL,)
    takes_tree_masks = True
    parts = PartNames(attention=r"\.attn\.", mlp=r"\.mlp\.")
    ignores_padding = True

    def new_settings(self, sizes: Json) -> Json:
        return {"activation_function": "gelu"}  # the exact GELU, not GPT-2's approximation

    def dropout_arguments(self, body: float, head: float) -> Json:
        return dict.fromkeys(("embd_pdrop", "attn_pdrop", "resid_pdrop"), body)

    def fast_path(self, model: Any) -> type[FastPath] | None:
        has_usual_scaling = model.config.scale_attn_weights and not model.config.scale_attn_by_inverse_layer_idx
        return Gpt2Path if has_language_head(model) and has_usual_scaling else None
