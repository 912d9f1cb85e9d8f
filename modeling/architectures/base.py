"""The base class of the entries in the table of architectures."""

from typing import Any

from prelingual.modeling.objectives import CAUSAL, MASKED, Objective
lazy from prelingual.modeling.fast_paths.base import FastPath
lazy from prelingual.runs import Json


class Architecture:
    """What prelingual knows about one model type. The defaults here apply to every type that has no entry."""

    title = ""
    """The architecture's name on a model card."""
    objectives: tuple[Objective, ...] = ()
    """The objectives that `pretrain` can train it with. The first is the default."""
    ignores_padding = False
    """Whether our tests show that padding does not change its outputs. Other types are checked when loaded."""
    reads_token_types = True
    """Whether it should receive `token_type_ids`, if its tokenizer produces them."""

    def objective_of(self, config: Any) -> Objective:
        """Return the objective that a model with this config is set up for."""
        if len(self.objectives) == 1:
            return self.objectives[0]
        return CAUSAL if getattr(config, "is_decoder", False) else MASKED

    def new_config(self, sizes: Json, positions: int) -> Json:
        """Return the config entries of a new model. `sizes` come from a preset, and use RoBERTa's names."""
        return {**sizes, "max_position_embeddings": positions}

    def objective_settings(self, objective: Objective) -> Json:
        """Return the config entries needed to train with this objective."""
        return {}

    def classifier_settings(self, objective: Objective) -> Json:
        """Return the config entries needed to use as a classifier a model that `pretrain` made with this objective."""
        return {}

    def dropout_arguments(self, body: float, head: float) -> Json:
        """Return the dropout rates under this config's own names, for the `from_pretrained` call on a model card."""
        return {}

    def can_pretrain(self, config: Any) -> bool:
        """Return whether a stored model with this config can be trained further as a language model."""
        return bool(self.objectives)

    def initialise_head(self, model: Any) -> None:
        """Adjust a head that `transformers` has just initialised at random."""

    def fast_path(self, model: Any) -> type[FastPath] | None:
        """Return the class of this model's fast forward pass, or None to use the stock forward pass."""
        return None
