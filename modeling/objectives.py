"""The pre-training objectives: what a language model must predict of some rows. Importing this loads no library."""

from abc import ABC, abstractmethod
from typing import Any

lazy import numpy as np
lazy import transformers

from prelingual.datasets_scripts.tokenization.special_tokens import BOS, EOS, FIRST_ID, MASK
lazy from prelingual.datasets_scripts.rows import Rows, places
lazy from prelingual.modeling.batches import Batch
lazy from prelingual.runs import Json


class Objective(ABC):
    name: str
    """Its value of `--objective`."""
    causal: bool
    """Whether a token attends only to those before it."""
    default_architecture: str
    target_share: float
    """The share of a row's tokens at which the model predicts."""
    settings: frozendict[str, float] = frozendict()
    """Recorded in a run's recipe."""
    wording: frozendict[str, str]
    """How cards, reports and messages speak of it."""

    @property
    def recipe(self) -> Json:
        return {"name": self.name, **self.settings}

    @abstractmethod
    def model_class(self, config: Any) -> Any:
        """The `transformers` class that puts this objective's head on a model of this config."""

    @abstractmethod
    def batch(self, rows: Rows, vocab_size: int, rng: np.random.Generator) -> Batch:
        """The rows between their special tokens, with their targets and labels."""

    @abstractmethod
    def hidden_targets(self, batch: Batch) -> np.ndarray:
        """Which targets are tokens of a row that the model cannot see. Only at those does a low loss mean a rule."""

    @abstractmethod
    def contexts(
        self, batch: Batch, chosen: np.ndarray, most_rows: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, Batch]:
        """Some of the chosen targets, and a batch of those in which every other token may be shuffled."""


class MaskedLanguageModeling(Objective):
    name, causal, default_architecture, target_share = "mlm", False, "roberta", 0.15
    # Of the chosen tokens, 80% become <mask>, 10% a random token, and the rest stay.
    settings = frozendict(chosen=target_share, masked=0.8, replaced=0.1)
    wording = frozendict(
        adjective="masked",
        attention="bidirectional",
        predicts="masked tokens",
        hidden_tokens="`<mask>`",
        pipeline="fill-mask",
    )

    def model_class(self, config: Any) -> Any:
        return transformers.MODEL_FOR_MASKED_LM_MAPPING[type(config)]

    def batch(self, rows: Rows, vocab_size: int, rng: np.random.Generator) -> Batch:
        rows, shares = rows.wrap(BOS, EOS), self.settings
        candidates = np.flatnonzero(rows.ids >= FIRST_ID)
        targets = candidates[rng.random(len(candidates)) < shares["chosen"]]
        if not len(targets):  # a batch of a few tokens would have no loss at all
            targets = rng.choice(candidates, 1)
        labels, draws = rows.ids[targets], rng.random(len(targets))
        swapped = np.where(draws < 1 - shares["replaced"], labels, rng.integers(FIRST_ID, vocab_size, len(targets)))
        rows.ids[targets] = np.where(draws < shares["masked"], MASK, swapped)
        return Batch(rows, targets, labels)

    def hidden_targets(self, batch: Batch) -> np.ndarray:
        return batch.rows.ids[batch.targets] == MASK

    def contexts(
        self, batch: Batch, chosen: np.ndarray, most_rows: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, Batch]:
        return chosen, Batch(batch.rows, batch.targets[chosen], batch.labels[chosen])


class CausalLanguageModeling(Objective):
    name, causal, default_architecture, target_share = "causal", True, "gpt2", 1
    wording = frozendict(
        adjective="causal",
        attention="causal",
        predicts="the next token",
        hidden_tokens="the rows' own tokens",
        pipeline="text-generation",
    )

    def model_class(self, config: Any) -> Any:
        return transformers.MODEL_FOR_CAUSAL_LM_MAPPING[type(config)]

    def batch(self, rows: Rows, vocab_size: int, rng: np.random.Generator) -> Batch:
        rows = rows.wrap(BOS, EOS)
        targets = np.delete(np.arange(len(rows.ids)), rows.offsets[1:] - 1)
        return Batch(rows, targets, rows.ids[targets + 1])

    def hidden_targets(self, batch: Batch) -> np.ndarray:
        return ~np.isin(batch.targets + 2, batch.rows.offsets)  # all but each row's closing </s>

    def contexts(
        self, batch: Batch, chosen: np.ndarray, most_rows: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, Batch]:
        """A row for each target, of the tokens before it.

        Shuffling a whole row would change which tokens come before a target, and so hurt a model that ignores order.
        """
        chosen = rng.choice(chosen, min(len(chosen), most_rows), replace=False)
        targets = batch.targets[chosen]
        lengths = places(batch.rows.lengths)[targets] + 1
        rows = Rows.of(batch.rows.ids[np.repeat(targets + 1 - lengths, lengths) + places(lengths)], lengths)
        return chosen, Batch(rows, rows.offsets[1:] - 1, batch.labels[chosen])


MASKED, CAUSAL = MaskedLanguageModeling(), CausalLanguageModeling()
OBJECTIVES: frozendict[str, Objective] = frozendict({each.name: each for each in (MASKED, CAUSAL)})
