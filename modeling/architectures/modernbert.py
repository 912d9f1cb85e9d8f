"""ModernBERT, an encoder with rotary positions and gated feed-forward layers."""

from typing import Any

from prelingual.modeling.architectures.base import Architecture, PartNames
from prelingual.modeling.objectives import MASKED
lazy from prelingual.modeling.fast_paths.base import FastPath
lazy from prelingual.modeling.fast_paths.modernbert import ModernBertPath
lazy from prelingual.modeling.introspection import readout_of
lazy from prelingual.runs import Json


class ModernBert(Architecture):
    title = "ModernBERT"
    objectives = (MASKED,)
    parts = PartNames(attention=r"\.attn\.", mlp=r"\.mlp\.")

    def new_settings(self, sizes: Json) -> Json:
        """Rows are short, so every layer gets full attention, with the rotary base of ModernBERT's local layers."""
        return {
            "layer_types": ["full_attention"] * sizes["num_hidden_layers"],
            "rope_parameters": {"full_attention": {"rope_type": "default", "rope_theta": 10_000.0}},
            "classifier_pooling": "mean",
            "sparse_prediction": True,
        }

    def fast_path(self, model: Any) -> type[FastPath] | None:
        has_full_attention = set(model.config.layer_types) == {"full_attention"}
        return ModernBertPath if has_full_attention and readout_of(model.config) == "stock" else None
