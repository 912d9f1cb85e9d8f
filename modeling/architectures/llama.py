"""Llama, a decoder with rotary positions and gated feed-forward layers, and Qwen3, which also normalises its heads."""

from typing import Any

from prelingual.modeling.architectures.base import Architecture, PartNames
from prelingual.modeling.objectives import CAUSAL
lazy from prelingual.modeling.fast_paths.base import FastPath
lazy from prelingual.modeling.fast_paths.llama import LlamaPath
lazy from prelingual.modeling.introspection import has_language_head, readout_of
lazy from prelingual.runs import Json


class Llama(Architecture):
    title = "Llama"
    objectives = (CAUSAL,)
    takes_tree_masks = True
    parts = PartNames(attention=r"\.self_attn\.", mlp=r"\.mlp\.")

    def new_settings(self, sizes: Json) -> Json:
        """Large embeddings keep a token recognisable in every layer. They are untied, or the logits would be huge."""
        return {"tie_word_embeddings": False, "prelingual_embedding_std": 1.0}

    def initialise_body(self, model: Any) -> None:
        if std := getattr(model.config, "prelingual_embedding_std", None):
            model.get_input_embeddings().weight.data.mul_(std / model.config.initializer_range)

    def fast_path(self, model: Any) -> type[FastPath] | None:
        config = model.config
        if "sliding_attention" in (getattr(config, "layer_types", None) or ()):
            return None
        # A stock classifier reads the last token that is not padding. Other people's models may pad with an end token.
        reads_last_token = hasattr(config, "prelingual_preset") and readout_of(config) == "stock"
        return LlamaPath if has_language_head(model) or reads_last_token else None


class Qwen3(Llama):
    title = "Qwen3"
