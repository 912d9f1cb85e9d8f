"""GPT-NeoX, the architecture of Pythia, with rotary positions."""

from typing import Any

from prelingual.modeling.architectures.base import Architecture, PartNames
from prelingual.modeling.objectives import CAUSAL
lazy from prelingual.modeling.fast_paths.base import FastPath
lazy from prelingual.modeling.fast_paths.gpt_neox import GptNeoXPath
lazy from prelingual.modeling.introspection import has_language_head
lazy from prelingual.runs import Json


class GptNeoX(Architecture):
    title = "GPT-NeoX"
    objectives = (CAUSAL,)
    takes_tree_masks = True
    parts = PartNames(attention=r"\.attention\.", mlp=r"\.mlp\.")

    def dropout_arguments(self, body: float, head: float) -> Json:
        return dict.fromkeys(("hidden_dropout", "attention_dropout", "classifier_dropout"), body)

    def fast_path(self, model: Any) -> type[FastPath] | None:
        return GptNeoXPath if has_language_head(model) else None
