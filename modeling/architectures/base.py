"""What an entry in the table of architectures can say. This class itself serves every type that has no entry."""

from typing import Any

from prelingual.modeling.objectives import CAUSAL, MASKED, Objective
lazy from prelingual.modeling.fast_paths.base import FastPath
lazy from prelingual.runs import Json


class Architecture:
    title = ""
    """Its name on a card."""
    objectives: tuple[Objective, ...] = ()
    """Those that `pretrain` can train it with, the default first."""
    ignores_padding = False
    """Whether tests have shown that its stock forward pass does. Any other type is tried when it is loaded."""
    reads_token_types = True

    def objective_of(self, config: Any) -> Objective:
        """The objective that a model of this config is set up for."""
        if len(self.objectives) == 1:
            return self.objectives[0]
        return CAUSAL if getattr(config, "is_decoder", False) else MASKED

    def new_config(self, sizes: Json, positions: int) -> Json:
        """The config of a new model. `sizes` come from a preset, under RoBERTa's names."""
        return {**sizes, "max_position_embeddings": positions}

    def objective_settings(self, objective: Objective) -> Json:
        """What its config needs in order to train with this objective."""
        return {}

    def classifier_settings(self, objective: Objective) -> Json:
        """What the config of a model that `pretrain` made with this objective needs in order to classify."""
        return {}

    def dropout_arguments(self, body: float, head: float) -> Json:
        """The dropout rates under its config's own names, for the `from_pretrained` on a card."""
        return {}

    def can_pretrain(self, config: Any) -> bool:
        """Whether a stored model of this config can be trained further as a language model."""
        return bool(self.objectives)

    def initialise_head(self, model: Any) -> None:
        """Called on a model whose output layer `transformers` has just drawn."""

    def fast_path(self, model: Any) -> type[FastPath] | None:
        """None sends the model through its stock forward pass."""
        return None
