"""RoBERTa, the architecture of Chiang and Lee. It can also be trained as a decoder."""

from typing import Any

from prelingual.datasets_scripts.tokenization.special_tokens import PAD
from prelingual.modeling.architectures.base import Architecture
from prelingual.modeling.objectives import CAUSAL, MASKED, Objective
lazy from prelingual.modeling.fast_paths.base import FastPath
lazy from prelingual.modeling.fast_paths.roberta import RobertaPath
lazy from prelingual.modeling.introspection import has_language_head, readout_of
lazy from prelingual.runs import Json


class Roberta(Architecture):
    title = "RoBERTa"
    objectives = (MASKED, CAUSAL)
    ignores_padding = True
    reads_token_types = False

    def new_config(self, sizes: Json, positions: int) -> Json:
        # RoBERTa numbers its positions from the padding id plus one, so its table needs that many more rows.
        return {**sizes, "max_position_embeddings": positions + PAD + 1, "type_vocab_size": 1, "layer_norm_eps": 1e-5}

    def objective_settings(self, objective: Objective) -> Json:
        return {"is_decoder": objective.causal}

    def classifier_settings(self, objective: Objective) -> Json:
        """Turn causal attention off: the classifier reads the first token, which would otherwise see no other."""
        return {"is_decoder": False} if objective.causal else {}

    def dropout_arguments(self, body: float, head: float) -> Json:
        return {"hidden_dropout_prob": body, "attention_probs_dropout_prob": body, "classifier_dropout": head}

    def fast_path(self, model: Any) -> type[FastPath] | None:
        is_plain_classifier = not model.config.is_decoder and readout_of(model.config) == "stock"
        return RobertaPath if has_language_head(model) or is_plain_classifier else None
