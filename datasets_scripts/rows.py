"""Rows of unequal length in two flat arrays, as Arrow stores a list column."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Self

import numpy as np

from prelingual.digests import digest_bytes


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
    def join(cls, parts: Iterable["Rows"]) -> Self:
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

    def slice(self, start: int, stop: int) -> "Rows":
        offsets = self.offsets[start : stop + 1]
        return Rows(self.ids[offsets[0] : offsets[-1]], offsets - offsets[0])

    def take(self, indices: np.ndarray) -> "Rows":
        starts = self.offsets[indices]
        lengths = self.offsets[indices + 1] - starts
        return Rows.of(self.ids[np.repeat(starts, lengths) + places(lengths)], lengths)

    def wrap(self, first: int, last: int) -> "Rows":
        """Each row between two more tokens."""
        offsets = self.offsets + 2 * np.arange(len(self.offsets))
        ids = np.full(offsets[-1], last, np.int32)
        ids[offsets[:-1]] = first
        ids[np.arange(len(self.ids)) + np.repeat(2 * np.arange(len(self)) + 1, self.lengths)] = self.ids
        return Rows(ids, offsets)

    def to_lists(self) -> list[list[int]]:
        return [row.tolist() for row in np.split(self.ids, self.offsets[1:-1])]


def offsets_of(lengths: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def places(lengths: np.ndarray) -> np.ndarray:
    """Each token's place in its own row: 0, 1, 2, 0, 1 for lengths 3 and 2."""
    offsets = offsets_of(lengths)
    return np.arange(offsets[-1]) - np.repeat(offsets[:-1], lengths)
