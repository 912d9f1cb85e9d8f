"""What a language is: frozen parameters, a version, and one function that draws a block of rows."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, ClassVar

import numpy as np

from prelingual.datasets_scripts.config import MAX_VOCAB_SIZE, PAPER_VOCAB_SIZE
from prelingual.datasets_scripts.frequencies import Frequencies
from prelingual.datasets_scripts.layout import FIRST_ID
from prelingual.datasets_scripts.rows import offsets_of, places
from prelingual.errors import require, require_range, unknown

MAX_LENGTH = 65_536


@dataclass(frozen=True, kw_only=True)
class Shape:
    """The vocabulary and the row lengths of any corpus."""

    even_rows: ClassVar[bool] = False

    vocab_size: int = PAPER_VOCAB_SIZE
    """With the special tokens."""
    min_length: int = 100
    max_length: int = 124

    def __post_init__(self) -> None:
        require_range("vocab_size", self.vocab_size, FIRST_ID + 2, MAX_VOCAB_SIZE)
        require_range("min_length", self.min_length, 1, MAX_LENGTH)
        require_range("max_length", self.max_length, 1, MAX_LENGTH)
        require(
            self.min_length <= self.max_length,
            f"min_length ({self.min_length}) is above max_length ({self.max_length}). Set both.",
        )
        require(
            not (self.even_rows and self.min_length == self.max_length and self.max_length % 2),
            f"Rows of twin tokens have an even length, so they cannot hold exactly {self.max_length} tokens.",
        )

    def lengths(self, rng: np.random.Generator, rows: int) -> np.ndarray:
        """Drawn apart from the tokens, so that a corpus knows its size without drawing them."""
        step = 2 if self.even_rows else 1
        return step * rng.integers(-(-self.min_length // step), self.max_length // step, rows, endpoint=True)


@dataclass(frozen=True, kw_only=True)
class Language(Shape, ABC):
    name: ClassVar[str]
    version: ClassVar[str]
    """Raise it whenever the same seed would give other rows."""
    rule: ClassVar[str]
    configs: ClassVar[tuple[str, ...]] = ("default",)
    """The paper's configs. The first is the default."""
    differences: ClassVar[str] = ""
    """Where the code of Chiang and Lee departs from the rule."""
    needs_reference: ClassVar[bool] = False

    @classmethod
    def parse_config(cls, config: str) -> dict[str, Any]:
        """The parameters that a config's name stands for."""
        if config not in cls.configs:
            raise unknown(f"config of {cls.name}", config, cls.configs)
        return {}

    @property
    def config(self) -> str:
        return "default"

    @property
    def size(self) -> int:
        """How many integers the language has."""
        return self.vocab_size - FIRST_ID

    @property
    def uses_frequencies(self) -> bool:
        return True

    @abstractmethod
    def draw(self, rng: np.random.Generator, lengths: np.ndarray, frequencies: Frequencies) -> np.ndarray:
        """Rows of these lengths, end to end, as integers from 0 to `size - 1`."""

    def dependencies(self, row: list[int]) -> list[tuple[int, int]]:
        """For a picture: the pairs of places whose tokens depend on each other."""
        return []


def twins(row: Sequence[Hashable]) -> list[tuple[int, int]]:
    """Each token with the next that equals it and is still free."""
    waiting: dict[Hashable, int] = {}
    pairs = []
    for place, token in enumerate(row):
        if token in waiting:
            pairs.append((waiting.pop(token), place))
        else:
            waiting[token] = place
    return pairs


def cut_into_blocks(lengths: np.ndarray, block: int) -> np.ndarray:
    """The sizes of the blocks that fill each row in turn. A row's last block may be shorter."""
    counts = -(-lengths // block)
    return np.minimum(block, np.repeat(lengths, counts) - block * places(counts))


def shuffled_places(rng: np.random.Generator, sizes: np.ndarray, among: int | None = None) -> np.ndarray:
    """For each block in turn, 0 to `size - 1` in random order; or, given `among`, the start of such an order of it."""
    offsets = offsets_of(sizes)
    order = np.empty(offsets[-1], np.int32)
    for size in np.flatnonzero(np.bincount(sizes)):  # all the blocks of one size are one matrix
        starts = offsets[:-1][sizes == size]
        matrix = np.tile(np.arange(among or size), (len(starts), 1))
        order[starts[:, None] + np.arange(size)] = rng.permuted(matrix, axis=1, out=matrix)[:, :size]
    return order


@cache
def compiled(function: Callable[..., np.ndarray]) -> Callable[..., np.ndarray]:
    """Machine code for a rule that is sequential by nature. numba loads only when such a rule runs."""
    import numba

    return numba.njit(cache=True, nogil=True)(function)
