"""The pre-training objectives, which decide what a language model predicts in a row.

Importing this module must not load torch or numpy, because `--help` reads the table of objectives.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any

lazy import numpy as np
lazy import transformers
lazy from transformers.models.auto import modeling_auto

from prelingual.datasets_scripts.tokenization.special_tokens import BOS, EOS, FIRST_ID, MASK
lazy from prelingual.datasets_scripts.rows import Rows, row_positions
lazy from prelingual.modeling.batches import Batch
lazy from prelingual.runs import Json

MASK_RATE = 0.15
"""BERT's share of tokens chosen as targets. Scoring always uses it, so that losses are comparable between models."""


class Objective(ABC):
    name: str
    """The value of `--objective` that selects it."""
    causal: bool
    """Whether a token attends only to those before it."""
    wording: frozendict[str, str]
    """The phrases that cards, reports and messages use for it."""

    def recipe(self, mask_rate: float) -> Json:
        """Describe the objective for a run's recipe."""
        return {"name": self.name}

    @abstractmethod
    def target_share(self, mask_rate: float = MASK_RATE) -> float:
        """Return the fraction of a row's tokens at which the model predicts."""

    @abstractmethod
    def model_types(self) -> Iterable[str]:
        """Return every `model_type` of `transformers` that has a head for this objective."""

    @abstractmethod
    def model_class(self, config: Any) -> Any:
        """Return the `transformers` class that has this objective's head, for a model with this config."""

    @abstractmethod
    def batch(
        self,
        rows: Rows,
        vocab_size: int,
        rng: np.random.Generator,
        mask_rate: float = MASK_RATE,
        output_only: bool = False,
    ) -> Batch:
        """Add `<s>` and `</s>` to the rows, and choose their targets and labels.

        With `output_only`, only the tokens after a row's last separator are predicted.
        """

    @abstractmethod
    def hidden_targets(self, batch: Batch) -> np.ndarray:
        """Return a boolean mask of the targets whose label is one of the row's own tokens, hidden from the model.

        Only at those targets does a low loss show that the model has learned a rule.
        """

    @abstractmethod
    def contexts(
        self, batch: Batch, chosen: np.ndarray, most_rows: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, Batch]:
        """Build a batch for measuring the loss with each target's context shuffled.

        `chosen` holds indices into `batch.targets`. Return those of them that are used, and a batch with only those
        targets, in which all other tokens may be shuffled.
        """


class MaskedLanguageModeling(Objective):
    name = "mlm"
    causal = False
    # Of the chosen tokens, 80% become <mask>, 10% a random token, and the rest stay.
    masked, replaced = 0.8, 0.1
    wording = frozendict(
        adjective="masked",
        attention="bidirectional",
        predicts="masked tokens",
        hidden_tokens="`<mask>`",
        pipeline="fill-mask",
    )

    def recipe(self, mask_rate: float) -> Json:
        return {"name": self.name, "chosen": mask_rate, "masked": self.masked, "replaced": self.replaced}

    def target_share(self, mask_rate: float = MASK_RATE) -> float:
        return mask_rate

    def model_types(self) -> Iterable[str]:
        return modeling_auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES

    def model_class(self, config: Any) -> Any:
        return transformers.MODEL_FOR_MASKED_LM_MAPPING[type(config)]

    def batch(
        self,
        rows: Rows,
        vocab_size: int,
        rng: np.random.Generator,
        mask_rate: float = MASK_RATE,
        output_only: bool = False,
    ) -> Batch:
        rows = rows.wrap(BOS, EOS)
        candidates = np.flatnonzero((rows.ids >= FIRST_ID) & (_is_output(rows) if output_only else True))
        targets = candidates[rng.random(len(candidates)) < mask_rate]
        if not len(targets):  # a batch of a few tokens would have no loss at all
            targets = rng.choice(candidates, 1)
        labels = rows.ids[targets]
        draws = rng.random(len(targets))
        swapped = np.where(draws < 1 - self.replaced, labels, rng.integers(FIRST_ID, vocab_size, len(targets)))
        rows.ids[targets] = np.where(draws < self.masked, MASK, swapped)
        return Batch(rows, targets, labels)

    def hidden_targets(self, batch: Batch) -> np.ndarray:
        return batch.rows.ids[batch.targets] == MASK

    def contexts(
        self, batch: Batch, chosen: np.ndarray, most_rows: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, Batch]:
        return chosen, Batch(batch.rows, batch.targets[chosen], batch.labels[chosen])


class CausalLanguageModeling(Objective):
    name = "causal"
    causal = True
    wording = frozendict(
        adjective="causal",
        attention="causal",
        predicts="the next token",
        hidden_tokens="the rows' own tokens",
        pipeline="text-generation",
    )

    def target_share(self, mask_rate: float = MASK_RATE) -> float:
        return 1

    def model_types(self) -> Iterable[str]:
        return modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES

    def model_class(self, config: Any) -> Any:
        return transformers.MODEL_FOR_CAUSAL_LM_MAPPING[type(config)]

    def batch(
        self,
        rows: Rows,
        vocab_size: int,
        rng: np.random.Generator,
        mask_rate: float = MASK_RATE,
        output_only: bool = False,
    ) -> Batch:
        rows = rows.wrap(BOS, EOS)
        targets = np.delete(np.arange(len(rows.ids)), rows.offsets[1:] - 1)
        if output_only:
            targets = targets[_is_output(rows)[targets + 1]]
        return Batch(rows, targets, rows.ids[targets + 1])

    def hidden_targets(self, batch: Batch) -> np.ndarray:
        return ~np.isin(batch.targets + 2, batch.rows.offsets)  # all but each row's closing </s>

    def contexts(
        self, batch: Batch, chosen: np.ndarray, most_rows: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, Batch]:
        """Make one row for each target, from the tokens before it, for a sample of at most `most_rows` targets.

        Shuffling a whole row would change which tokens come before a target, and so hurt even a model that ignores
        order.
        """
        chosen = rng.choice(chosen, min(len(chosen), most_rows), replace=False)
        targets = batch.targets[chosen]
        lengths = row_positions(batch.rows.lengths)[targets] + 1
        rows = Rows.of(batch.rows.ids[np.repeat(targets + 1 - lengths, lengths) + row_positions(lengths)], lengths)
        return chosen, Batch(rows, rows.offsets[1:] - 1, batch.labels[chosen])


def _is_output(wrapped: Rows) -> np.ndarray:
    """Mark the tokens after each row's last separator, up to its closing `</s>`. With no separator, that is all."""
    separators_so_far = np.cumsum(wrapped.ids == EOS) - (wrapped.ids == EOS)
    return separators_so_far == np.repeat(separators_so_far[wrapped.offsets[1:] - 1], wrapped.lengths)


MASKED, CAUSAL = MaskedLanguageModeling(), CausalLanguageModeling()
OBJECTIVES: frozendict[str, Objective] = frozendict({each.name: each for each in (MASKED, CAUSAL)})
