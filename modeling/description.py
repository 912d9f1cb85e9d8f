"""The facts about a model that decide whether a run can start from it.

A command reads them from a stored model. A study works them out for models that it has yet to train.
"""

from dataclasses import dataclass, field

from prelingual.errors import require
from prelingual.modeling.objectives import Objective
from prelingual.runs import Json


@dataclass(frozen=True, kw_only=True)
class ModelDescription:
    name: str
    """What messages call the model."""
    architecture: str
    objective: Objective
    vocab_size: int
    positions: int
    """The most tokens that a row can have, including special tokens."""
    sizes: Json = field(default_factory=dict)
    """Its layers, width, heads and feed-forward width, if its architecture names its parts."""
    preset: str | None = None
    has_ranked_ids: bool = True
    """Whether its ids are our special tokens followed by tokens in order of frequency, as `pretrain` makes them."""
    can_pretrain: bool = True
    """Whether its architecture can be trained as a language model."""
    symbols: str | None = None
    """The name of the task, if it was fine-tuned on a task of symbols. It can then read only those symbols."""

    def require_language_model(self) -> None:
        """Raise an error unless the model can be trained as a language model.

        A language's ids are frequency ranks, which would stand for unrelated tokens in an external model.
        """
        require(
            self.can_pretrain,
            f"{self.name} is a {self.architecture} model, and prelingual cannot train that architecture as a language "
            "model. Start from a model that `pretrain` made.",
        )
        require(
            self.has_ranked_ids and not self.symbols,
            f"{self.name} cannot be trained as a language model, which needs ids in order of frequency. "
            "Start from a model that `pretrain` made.",
        )

    def require_causal_model(self, task: str, vocab_size: int) -> None:
        """Raise an error unless the model can generate the answers of a task with this many token ids."""
        self.require_language_model()
        require(
            self.objective.causal,
            f"{task} has answers to generate, which needs a causal model. Pre-train with --objective causal.",
        )
        require(
            vocab_size <= self.vocab_size,
            f"{task} has {vocab_size} tokens, but {self.name} has embedding rows for {self.vocab_size}.",
        )
