"""The base class of the entries in the table of architectures."""

from typing import Any, NamedTuple

from prelingual.modeling.objectives import Objective
lazy from prelingual.modeling.fast_paths.base import FastPath
lazy from prelingual.runs import Json


class PartNames(NamedTuple):
    """Patterns that find a layer's attention and feed-forward weights among a model's parameter names.

    Norms and embeddings need none, since their modules' classes say what they are.
    """

    attention: str
    mlp: str


class Architecture:
    """What prelingual knows about one model type. The defaults here apply to every type that has no entry."""

    title = ""
    """The architecture's name on a model card, if it is not its `model_type`."""
    objectives: tuple[Objective, ...] | None = None
    """The objectives that it can be trained with, the default first. None asks `transformers` which heads it has."""
    ignores_padding = False
    """Whether our tests show that padding does not change its outputs. Other types are checked when loaded."""
    reads_token_types = True
    """Whether it should receive `token_type_ids`, if its tokenizer produces them."""
    takes_tree_masks = False
    """Whether our tests show that it can read sentences that share their first tokens, from a mask and positions."""
    parts: PartNames | None = None
    """`finetune --transfer` needs these."""

    def new_settings(self, sizes: Json) -> Json:
        """Return the config entries in which a new model differs from the defaults of `transformers`, besides sizes."""
        return {}

    def objective_settings(self, objective: Objective, config: Any) -> Json:
        """Return the entries to change in `config`, in order to train with this objective."""
        return {"is_decoder": objective.causal} if hasattr(config, "is_decoder") else {}

    def dropout_arguments(self, body: float, head: float) -> Json:
        """Return the dropout rates under this config's own names, for the `from_pretrained` call on a model card."""
        return {}

    def initialise_body(self, model: Any) -> None:
        """Adjust a whole model that `transformers` has just initialised at random."""

    def initialise_head(self, model: Any) -> None:
        """Adjust a head that `transformers` has just initialised at random."""

    def fast_path(self, model: Any) -> type[FastPath] | None:
        """Return the class of this model's fast forward pass, or None to use the stock forward pass."""
        return None
