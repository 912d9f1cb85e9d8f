"""`Examples`, the rows of one split of a task, and the ways to choose some of them to hold out."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from prelingual.datasets_scripts.readers.labels import normalize_text
from prelingual.datasets_scripts.rows import Rows
from prelingual.digests import digest, digest_bytes
from prelingual.errors import require
from prelingual.seeds import stream


@dataclass(frozen=True, eq=False)
class Examples:
    """The texts and labels of a split, before tokenization."""

    texts: list[tuple[str, ...]]
    labels: np.ndarray
    """Regression targets or class indices. A row with no label has NaN."""
    source_indices: np.ndarray | None = None
    """Each row's index in its source, if these rows are a subset of it."""
    symbols: Rows | None = None
    """For a task with an alphabet, this replaces `texts`. It holds each symbol's index in the alphabet."""
    unseen_classes: tuple[str, ...] = ()
    """The classes that this split has and the model lacks. Their indices follow those of the task's classes."""

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def sequences(self) -> Rows:
        """The same as `symbols`, for callers that know that the task has an alphabet."""
        assert self.symbols is not None
        return self.symbols

    @property
    def indices(self) -> np.ndarray:
        """Each row's index in its source."""
        return np.arange(len(self)) if self.source_indices is None else self.source_indices

    def all_texts(self) -> Iterator[str]:
        return (text for row in self.texts for text in row)

    def describe(self) -> dict[str, Any]:
        """Return the number of rows and their digest, for a run's identity."""
        inputs = self.texts if self.symbols is None else digest_bytes(self.symbols.offsets, self.symbols.ids)
        return {"rows": len(self), "digest": digest([inputs, self.labels.tolist(), *self.unseen_classes])}

    def take(self, indices: np.ndarray) -> Examples:
        taken = replace(self, labels=self.labels[indices], source_indices=self.indices[indices])
        if self.symbols is not None:
            return replace(taken, symbols=self.symbols.take(indices))
        return replace(taken, texts=[self.texts[index] for index in indices])

    def labelled(self) -> Examples:
        """Return the rows that have a label."""
        known = ~np.isnan(self.labels)
        return self if known.all() else self.take(np.flatnonzero(known))

    def at_most(self, rows: int | None) -> Examples:
        """Return a sample of at most `rows` rows, which is the same for every arm and seed.

        The sample is random because files are often sorted.
        """
        if rows is None or rows >= len(self):
            return self
        return self.take(np.sort(stream(0, "sample").permutation(len(self))[:rows]))

    def split(self, held: np.ndarray) -> tuple[Examples, Examples]:
        """Return the rows to train on, and the rows that the mask `held` holds out."""
        return self.take(np.flatnonzero(~held)), self.take(np.flatnonzero(held))


class Holdout(NamedTuple):
    """An initial choice of rows to hold out, before related rows are moved to the same side.

    It is the same for every arm and seed.
    """

    ranks: np.ndarray
    """Rows of low rank are held out first."""
    held: np.ndarray
    """A mask that is true for the rows that are held out."""


def random_holdout(examples: Examples, share: float) -> Holdout:
    """Hold out a random share of the rows."""
    return _hold_out_lowest(np.argsort(stream(0, "holdout").permutation(len(examples))), share)


def digest_holdout(examples: Examples, share: float) -> Holdout:
    """Hold out a share of the rows by the digests of their texts, so that editing a file moves few other rows."""
    _, ranks = np.unique(
        [digest([normalize_text(text) for text in texts]) for texts in examples.texts], return_inverse=True
    )
    return _hold_out_lowest(ranks, share)


def _hold_out_lowest(ranks: np.ndarray, share: float) -> Holdout:
    total = int(ranks.max(initial=-1)) + 1
    count = round(share * total)
    require(2 <= count < total, f"A share of {share} of {total} training rows cannot be held out to score.")
    return Holdout(ranks, ranks < count)
