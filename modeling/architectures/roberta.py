"""RoBERTa, the architecture of Chiang and Lee. It can also be trained as a decoder."""

from typing import Any

from prelingual.modeling.architectures.base import Architecture, PartNames
from prelingual.modeling.objectives import CAUSAL, MASKED
lazy from prelingual.modeling.fast_paths.base import FastPath
lazy from prelingual.modeling.fast_paths.roberta import RobertaPath
lazy from prelingual.modeling.introspection import has_language_head, readout_of
lazy from prelingual.runs import Json


class Roberta(Architecture):
    title = "RoBERTa"
    objectives = (MASKED, CAUSAL)
    parts = PartNames(attention=r"\.attention\.", mlp=r"\d\.(intermediate|output)\.")
    ignores_padding = True
    reads_token_types = False

    def new_settings(self, sizes: Json) -> Json:
        return {"type_vocab_size": 1, "layer_norm_eps": 1e-5}

    def dropout_arguments(self, body: float, head: float) -> Json:
        return {"hidden_dropout_prob": body, "attention_probs_dropout_prob": body, "classifier_dropout": head}

    def fast_path(self, model: Any) -> type[FastPath] | None:
        is_plain_classifier = not model.config.is_decoder and readout_of(model.config) == "stock"
        return RobertaPath if has_language_head(model) or is_plain_classifier else None
