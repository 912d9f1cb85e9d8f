"""`Rows`, the container for token sequences of unequal length that the whole package uses."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Self

import numpy as np

from prelingual.digests import digest_bytes

LONG_ROW = 128
"""Above this mean length, copying row by row is faster than building an index for every token."""


@dataclass(frozen=True, eq=False)
class Rows:
    """Rows of token ids in two flat arrays, the way that Arrow stores a list column."""

    ids: np.ndarray
    offsets: np.ndarray
    """Row `i` is `ids[offsets[i]:offsets[i + 1]]`."""

    @classmethod
    def of(cls, ids: np.ndarray, lengths: np.ndarray) -> Self:
        """Build rows from their concatenated ids and their lengths."""
        return cls(ids.astype(np.int32, copy=False), offsets_of(lengths))

    @classmethod
    def from_lists(cls, rows: Sequence[Sequence[int]]) -> Self:
        return cls.of(np.fromiter(chain.from_iterable(rows), np.int32), np.fromiter(map(len, rows), np.int64))

    @classmethod
    def from_bytes(cls, rows: Sequence[bytes]) -> Self:
        """Build rows with one byte for each id. This saves memory on long ListOps, which has 100M tokens."""
        return cls(np.frombuffer(bytearray().join(rows), np.uint8), offsets_of(np.fromiter(map(len, rows), np.int64)))

    @classmethod
    def join(cls, parts: Iterable[Rows]) -> Self:
        """Concatenate several sets of rows into one."""
        parts = list(parts)
        return cls.of(np.concatenate([part.ids for part in parts]), np.concatenate([part.lengths for part in parts]))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.offsets)

    @property
    def digest(self) -> str:
        return digest_bytes(self.offsets.astype("<i8", copy=False), self.ids.astype("<i4", copy=False))

    def slice(self, start: int, stop: int) -> Rows:
        """Return the rows from `start` up to `stop`, without copying their ids."""
        offsets = self.offsets[start : stop + 1]
        return Rows(self.ids[offsets[0] : offsets[-1]], offsets - offsets[0])

    def take(self, indices: np.ndarray) -> Rows:
        """Return the rows at these indices, in that order."""
        starts = self.offsets[indices]
        lengths = self.offsets[indices + 1] - starts
        return self._spans(starts, lengths)

    def cut(self, length: int) -> Rows:
        """Truncate every row to at most `length` tokens."""
        return self._spans(self.offsets[:-1], np.minimum(self.lengths, length))

    def in_pieces(self, length: int) -> Rows:
        """Divide each row evenly into as few rows as possible, each of at most `length` tokens."""
        counts = -(-self.lengths // length)
        within = np.repeat(self.lengths, counts) * row_positions(counts) // np.repeat(counts, counts)
        return Rows(self.ids, np.append(np.repeat(self.offsets[:-1], counts) + within, len(self.ids)))

    def _spans(self, starts: np.ndarray, lengths: np.ndarray) -> Rows:
        """Gather new rows, each of which is a span of `ids` with the given start and length."""
        if lengths.sum() > LONG_ROW * len(lengths):
            ids = np.concatenate(
                [self.ids[start : start + length] for start, length in zip(starts, lengths, strict=True)]
            )
        else:
            ids = self.ids[np.repeat(starts, lengths) + row_positions(lengths)]
        return Rows(ids, offsets_of(lengths))

    def wrap(self, first: int | Sequence[int], last: int | Sequence[int]) -> Rows:
        """Add the token or tokens `first` to the start of every row, and `last` to the end."""
        before = np.array(first, np.int32, ndmin=1)
        after = np.array(last, np.int32, ndmin=1)
        ends = np.column_stack([self.offsets[:-1], self.offsets[1:]]).repeat([len(before), len(after)], 1)
        ids = np.insert(self.ids, ends.ravel(), np.tile(np.concatenate([before, after]), len(self)))
        return Rows.of(ids, self.lengths + len(before) + len(after))

    def to_lists(self) -> list[list[int]]:
        return [row.tolist() for row in np.split(self.ids, self.offsets[1:-1])]


def offsets_of(lengths: np.ndarray) -> np.ndarray:
    """Return where each row of these lengths starts, followed by their total length."""
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def row_positions(lengths: np.ndarray) -> np.ndarray:
    """Return each token's position within its row. For lengths 3 and 2, that is 0, 1, 2, 0, 1."""
    offsets = offsets_of(lengths)
    return np.arange(offsets[-1]) - np.repeat(offsets[:-1], lengths)
