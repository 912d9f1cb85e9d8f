"""Rows of unequal length in two flat arrays, as Arrow stores a list column."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Self

import numpy as np

from prelingual.digests import digest_bytes

LONG_ROW = 128


@dataclass(frozen=True, eq=False)
class Rows:
    ids: np.ndarray
    offsets: np.ndarray
    """Row `i` is `ids[offsets[i]:offsets[i + 1]]`."""

    @classmethod
    def of(cls, ids: np.ndarray, lengths: np.ndarray) -> Self:
        return cls(ids.astype(np.int32, copy=False), offsets_of(lengths))

    @classmethod
    def from_lists(cls, rows: Sequence[Sequence[int]]) -> Self:
        return cls.of(np.fromiter(chain.from_iterable(rows), np.int32), np.fromiter(map(len, rows), np.int64))

    @classmethod
    def from_bytes(cls, rows: Sequence[bytes]) -> Self:
        """A byte to an id: long ListOps has 100M of them."""
        return cls(np.frombuffer(bytearray().join(rows), np.uint8), offsets_of(np.fromiter(map(len, rows), np.int64)))

    @classmethod
    def join(cls, parts: Iterable[Rows]) -> Self:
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
        offsets = self.offsets[start : stop + 1]
        return Rows(self.ids[offsets[0] : offsets[-1]], offsets - offsets[0])

    def take(self, indices: np.ndarray) -> Rows:
        starts = self.offsets[indices]
        lengths = self.offsets[indices + 1] - starts
        return self._spans(starts, lengths)

    def cut(self, length: int) -> Rows:
        return self._spans(self.offsets[:-1], np.minimum(self.lengths, length))

    def _spans(self, starts: np.ndarray, lengths: np.ndarray) -> Rows:
        if lengths.sum() > LONG_ROW * len(lengths):  # an index for each token would cost more than a loop
            ids = np.concatenate(
                [self.ids[start : start + length] for start, length in zip(starts, lengths, strict=True)]
            )
        else:
            ids = self.ids[np.repeat(starts, lengths) + places(lengths)]
        return Rows(ids, offsets_of(lengths))

    def wrap(self, first: int | Sequence[int], last: int | Sequence[int]) -> Rows:
        """Each row between more tokens."""
        before, after = np.array(first, np.int32, ndmin=1), np.array(last, np.int32, ndmin=1)
        ends = np.column_stack([self.offsets[:-1], self.offsets[1:]]).repeat([len(before), len(after)], 1)
        ids = np.insert(self.ids, ends.ravel(), np.tile(np.concatenate([before, after]), len(self)))
        return Rows.of(ids, self.lengths + len(before) + len(after))

    def to_lists(self) -> list[list[int]]:
        return [row.tolist() for row in np.split(self.ids, self.offsets[1:-1])]


def offsets_of(lengths: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def places(lengths: np.ndarray) -> np.ndarray:
    """Each token's place in its own row: 0, 1, 2, 0, 1 for lengths 3 and 2."""
    offsets = offsets_of(lengths)
    return np.arange(offsets[-1]) - np.repeat(offsets[:-1], lengths)
