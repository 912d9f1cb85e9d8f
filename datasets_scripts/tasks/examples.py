"""The rows of one split of a task, and the draws that choose some of them to hold out."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from prelingual.datasets_scripts.readers.labels import plain
from prelingual.datasets_scripts.rows import Rows
from prelingual.digests import digest, digest_bytes
from prelingual.errors import require
from prelingual.seeds import stream


@dataclass(frozen=True, eq=False)
class Examples:
    texts: list[tuple[str, ...]]
    labels: np.ndarray
    """Values, or the numbers of classes. NaN where a row has no label."""
    places: np.ndarray | None = None
    """Where each row stood in its source, if these are only some of its rows."""
    symbols: Rows | None = None
    """In place of texts, for a task with an alphabet: each symbol's number in it."""

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def sequences(self) -> Rows:
        assert self.symbols is not None
        return self.symbols

    @property
    def indices(self) -> np.ndarray:
        return np.arange(len(self)) if self.places is None else self.places

    def all_texts(self) -> Iterator[str]:
        return (text for row in self.texts for text in row)

    def describe(self) -> dict[str, Any]:
        inputs = self.texts if self.symbols is None else digest_bytes(self.symbols.offsets, self.symbols.ids)
        return {"rows": len(self), "digest": digest([inputs, self.labels.tolist()])}

    def take(self, indices: np.ndarray) -> Examples:
        if self.symbols is not None:
            return Examples([], self.labels[indices], self.indices[indices], self.symbols.take(indices))
        return Examples([self.texts[index] for index in indices], self.labels[indices], self.indices[indices])

    def at_most(self, rows: int | None) -> Examples:
        """A random sample, since files are often sorted: the same for every arm and seed."""
        if rows is None or rows >= len(self):
            return self
        return self.take(np.sort(stream(0, "sample").permutation(len(self))[:rows]))

    def split(self, held: np.ndarray) -> tuple[Examples, Examples]:
        """The rows left to train on, and those that the mask holds out."""
        return self.take(np.flatnonzero(~held)), self.take(np.flatnonzero(held))


class Draw(NamedTuple):
    """A choice of rows to hold out, before relatives are kept together. It is the same for every arm and seed."""

    ranks: np.ndarray
    """Rows of low rank are held out first."""
    held: np.ndarray


def draw_at_random(examples: Examples, share: float) -> Draw:
    return _lowest(np.argsort(stream(0, "holdout").permutation(len(examples))), share)


def draw_by_digest(examples: Examples, share: float) -> Draw:
    """A row's text decides its rank, so that an edit to the file moves few other rows."""
    _, ranks = np.unique([digest([plain(text) for text in texts]) for texts in examples.texts], return_inverse=True)
    return _lowest(ranks, share)


def _lowest(ranks: np.ndarray, share: float) -> Draw:
    total = int(ranks.max(initial=-1)) + 1
    count = round(share * total)
    require(2 <= count < total, f"A share of {share} of {total} training rows cannot be held out to score.")
    return Draw(ranks, ranks < count)
