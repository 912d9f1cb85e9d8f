"""What a language is: frozen parameters, a version, and one function that draws a block of rows."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import cache
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
lazy import numba

from prelingual.datasets_scripts.config import MAX_VOCAB_SIZE, PAPER_VOCAB_SIZE
from prelingual.datasets_scripts.rows import Rows, offsets_of, places
from prelingual.datasets_scripts.tokenization.frequencies import Frequencies
from prelingual.datasets_scripts.tokenization.special_tokens import FIRST_ID, SEPARATOR
from prelingual.errors import require, require_range, unknown

MAX_LENGTH = 65_536
KEYS = ("vocab_size", "min_length", "max_length")
CHIANG_LEE = "Chiang and Lee (2022)"

type Structure = Literal["frequencies", "repeats", "order"]
"""What predicts a token: how common it is, which tokens share its row (its twin, say), or also where they stand."""


@dataclass(frozen=True, kw_only=True)
class Shape:
    """The vocabulary and the row lengths of any corpus."""

    parity: ClassVar[int | None] = None
    """0 if every row has an even length, and 1 if an odd one."""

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
            self.min_length < self.max_length or self.parity in (None, self.max_length % 2),
            f"Its rows have an {'odd' if self.parity else 'even'} length, and {self.max_length} is not.",
        )

    def lengths(self, rng: np.random.Generator, rows: int) -> np.ndarray:
        """Drawn apart from the tokens, so that a corpus knows its size without drawing them."""
        step, odd = (1, 0) if self.parity is None else (2, self.parity)
        low, high = -(-(self.min_length - odd) // step), (self.max_length - odd) // step
        return odd + step * rng.integers(low, high, rows, endpoint=True)


@dataclass(frozen=True, kw_only=True)
class Language(Shape, ABC):
    name: ClassVar[str]
    version: ClassVar[str]
    """Raise it whenever the same seed would give other rows."""
    rule: ClassVar[str]
    configs: ClassVar[tuple[str, ...]] = ("default",)
    """The usual ones. The first is the default."""
    origin: ClassVar[str] = CHIANG_LEE
    differences: ClassVar[str] = ""
    """Where the code of Chiang and Lee departs from the rule."""
    needs_reference: ClassVar[bool] = False
    own_lengths: ClassVar[bool] = False
    """Whether its row lengths are a part of its rule, which a preset then leaves alone."""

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
    def parameters(self) -> dict[str, Any]:
        return asdict(self)

    @property
    def size(self) -> int:
        """How many integers the language has."""
        return self.vocab_size - FIRST_ID

    @property
    def uses_frequencies(self) -> bool:
        return True

    @property
    def structure(self) -> Structure:
        """What a model must learn to have learned the rule. A language of "frequencies" has no rule."""
        return "order"

    @abstractmethod
    def draw(self, rng: np.random.Generator, lengths: np.ndarray, frequencies: Frequencies) -> np.ndarray:
        """Rows of these lengths, end to end, as integers from 0 to `size - 1`, or `SEPARATOR`."""

    def rows(self, rng: np.random.Generator, lengths: np.ndarray, frequencies: Frequencies) -> Rows:
        return Rows.of(self.draw(rng, lengths, frequencies), lengths)

    def dependencies(self, row: list[int]) -> list[tuple[int, int]]:
        """For a picture: the pairs of places whose tokens depend on each other."""
        return []


@dataclass(frozen=True, kw_only=True)
class Transduction(Language):
    """A row is an input, the separator and an output."""

    parity = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        require_range("min_length", self.min_length, 3)

    def dependencies(self, row: list[int]) -> list[tuple[int, int]]:
        """Each token of the output with the first free one of the input that equals it."""
        middle, waiting = [*row, SEPARATOR].index(SEPARATOR), dict[int, list[int]]()
        for place in reversed(range(middle)):
            waiting.setdefault(row[place], []).append(place)
        return [
            (waiting[token].pop(), place) for place, token in enumerate(row) if place > middle and waiting.get(token)
        ]

    @staticmethod
    def joined(inputs: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        return np.hstack([inputs, np.full((len(inputs), 1), SEPARATOR, inputs.dtype), outputs])


def cut_into_blocks(lengths: np.ndarray, block: int) -> np.ndarray:
    """The sizes of the blocks that fill each row in turn. A row's last block may be shorter."""
    counts = -(-lengths // block)
    return np.minimum(block, np.repeat(lengths, counts) - block * places(counts))


def structure_of_blocks(shape: Shape, block: int) -> Structure:
    """For rows made of shuffled blocks. Order only tells the blocks apart, so it matters if most rows have several."""
    return "order" if block < (shape.min_length + shape.max_length) / 2 else "repeats"


def by_length(lengths: np.ndarray, make: Callable[[int, int], np.ndarray]) -> np.ndarray:
    """Rows end to end, where `make(count, length)` gives all those of one length as a matrix."""
    offsets = offsets_of(lengths)
    tokens = np.empty(offsets[-1], np.int32)
    for length in np.flatnonzero(np.bincount(lengths)).tolist():
        starts = offsets[:-1][lengths == length]
        if length:  # a view with a row at every place, so that whole rows are copied
            sliding_window_view(tokens, length, writeable=True)[starts] = make(len(starts), length)
    return tokens


def shuffled_places(rng: np.random.Generator, sizes: np.ndarray, among: int | None = None) -> np.ndarray:
    """For each block in turn, 0 to `size - 1` in random order; or, given `among`, the start of such an order of it."""

    def orders(count: int, size: int) -> np.ndarray:
        matrix = np.tile(np.arange(among or size), (count, 1))
        return rng.permuted(matrix, axis=1, out=matrix)[:, :size]

    return by_length(sizes, orders)


def shuffled_within(rng: np.random.Generator, sizes: np.ndarray) -> np.ndarray:
    """The indices that shuffle each of these blocks, which lie end to end."""
    return np.repeat(offsets_of(sizes)[:-1], sizes) + shuffled_places(rng, sizes)


@cache
def compiled(function: Callable[..., np.ndarray]) -> Callable[..., np.ndarray]:
    """Machine code for a rule that is sequential by nature. numba loads only when such a rule runs."""
    return numba.njit(cache=True, nogil=True)(function)
