"""The facts about a model that decide whether a run can start from it.

A command reads them from a stored model. A study works them out for models that it has yet to train.
"""

from dataclasses import dataclass

from prelingual.errors import require
from prelingual.modeling.objectives import Objective


@dataclass(frozen=True, kw_only=True)
class ModelDescription:
    name: str
    """For messages."""
    architecture: str
    objective: Objective
    vocab_size: int
    positions: int
    preset: str | None = None
    has_ranked_ids: bool = True
    """Whether its ids fall in frequency after our special tokens, as those of every model from `pretrain` do."""
    can_pretrain: bool = True
    """Whether its architecture can be trained as a language model."""
    symbols: str | None = None
    """The task whose symbols are all that it reads, if it was fine-tuned on one."""

    def require_language_model(self) -> None:
        """A language's ids would mean other tokens to a model from elsewhere."""
        require(
            self.has_ranked_ids and self.can_pretrain and not self.symbols,
            f"{self.name} cannot be trained as a language model, which needs ids in order of frequency. "
            "Start from a model that `pretrain` made.",
        )
