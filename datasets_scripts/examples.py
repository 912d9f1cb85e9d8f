"""The rows of one split of a task."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from prelingual.datasets_scripts.labels import plain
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

    def hold_out(self, share: float, whole_texts: bool = False) -> tuple[Examples, Examples]:
        """The rows left to train on, and those held out: the same for every arm and seed.

        With `whole_texts`, a text's digest decides. So its repeats stay together, and an edit moves few other rows.
        """
        if whole_texts:
            _, ranks = np.unique([digest([plain(text) for text in texts]) for texts in self.texts], return_inverse=True)
        else:
            ranks = np.argsort(stream(0, "holdout").permutation(len(self)))
        total = int(ranks.max(initial=-1)) + 1
        count = round(share * total)
        require(2 <= count < total, f"A share of {share} of {total} training rows cannot be held out to score.")
        return self.take(np.flatnonzero(ranks >= count)), self.take(np.flatnonzero(ranks < count))
