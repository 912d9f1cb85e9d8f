"""The base classes of the built-in languages, and the NumPy helpers with which they draw rows.

A language is a set of frozen parameters, a version, and one function that draws a block of rows.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import cache, lru_cache
from math import log
from typing import Any, ClassVar, Literal, TypeGuard

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
lazy import numba

from prelingual.datasets_scripts.config import MAX_VOCAB_SIZE, PAPER_VOCAB_SIZE
from prelingual.datasets_scripts.rows import Rows, offsets_of, row_positions
from prelingual.datasets_scripts.tokenization.frequencies import Frequencies
from prelingual.datasets_scripts.tokenization.special_tokens import FIRST_ID, SEPARATOR
from prelingual.errors import require, require_range, unknown

MAX_LENGTH = 65_536
KEYS = ("vocab_size", "min_length", "max_length")
"""The keys that can follow any language's name, as in `dyck,vocab_size=500`."""
CHIANG_LEE = "Chiang and Lee (2022)"

type Structure = Literal["frequencies", "repeats", "order"]
"""What a model needs in order to predict a token. "frequencies" is how common each token is. "repeats" adds which
tokens occur in the same row, such as a matching token. "order" adds the positions of those tokens.
"""
type Dependencies = list[tuple[int, int]]
"""Pairs of positions in a row whose tokens depend on each other."""
type PartlyHidden = Sequence[int | None]
"""A row in which None stands for a hidden token."""


@dataclass(frozen=True, kw_only=True)
class Shape:
    """The vocabulary size and the range of row lengths of a corpus."""

    parity: ClassVar[int | None] = None
    """0 if every row has an even length, 1 if every row has an odd length, and None if both occur."""

    vocab_size: int = PAPER_VOCAB_SIZE
    """The number of token ids, including the special tokens."""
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
            f"Rows of this language must have an {'odd' if self.parity else 'even'} length, "
            f"but min_length and max_length allow only {self.max_length}.",
        )

    def lengths(self, rng: np.random.Generator, rows: int) -> np.ndarray:
        """Draw the lengths of this many rows, uniformly from the allowed ones.

        Lengths are drawn separately from tokens, so that a corpus can find its size without drawing any tokens.
        """
        step, odd = (1, 0) if self.parity is None else (2, self.parity)
        low = -(-(self.min_length - odd) // step)  # rounded up
        high = (self.max_length - odd) // step
        return odd + step * rng.integers(low, high, rows, endpoint=True)


@dataclass(frozen=True, kw_only=True)
class Language(Shape):
    """A built-in language. Its dataclass fields are its parameters, and `draw` generates its rows."""

    name: ClassVar[str]
    version: ClassVar[str]
    """Increase this whenever a change makes the same seed give different rows."""
    rule: ClassVar[str]
    """How rows are generated, as shown to users in `prelingual languages` and on dataset cards."""
    configs: ClassVar[tuple[str, ...]] = ("default",)
    """The usual config names. The first is the default."""
    origin: ClassVar[str] = CHIANG_LEE
    """The paper that defined the language."""
    differences: ClassVar[str] = ""
    """How the code that Chiang and Lee released differs from `rule`."""
    needs_reference: ClassVar[bool] = False
    """Whether it can only be drawn from a reference's counts, and not from the built-in Zipf law."""
    own_lengths: ClassVar[bool] = False
    """Whether its row lengths are part of its rule, so that a preset must not change them."""
    can_grow: ClassVar[bool] = True
    """Whether it has short rows for `--grow-rows` to start with."""

    @classmethod
    def parse_config(cls, config: str) -> dict[str, Any]:
        """Convert a config name, such as `L4`, to the parameters that it sets."""
        if config not in cls.configs:
            raise unknown(f"config of {cls.name}", config, cls.configs)
        return {}

    @classmethod
    def match_config(cls, pattern: str, config: str) -> re.Match[str]:
        """Match a config name that holds numbers, such as `L4`, or raise an error that lists the usual configs."""
        if match := re.fullmatch(pattern, config):
            return match
        raise unknown(f"config of {cls.name}", config, cls.configs)

    @property
    def config(self) -> str:
        """The config name for these parameters. This is the inverse of `parse_config`."""
        return "default"

    @property
    def parameters(self) -> dict[str, Any]:
        """The parameters as they are stored in a corpus's recipe."""
        return asdict(self)

    @property
    def size(self) -> int:
        """The number of integers in the language: the vocabulary without the special tokens."""
        return self.vocab_size - FIRST_ID

    @property
    def uses_frequencies(self) -> bool:
        """Whether tokens come from the uni-gram distribution. If not, they are drawn uniformly."""
        return True

    @property
    def structure(self) -> Structure:
        """What a model must learn in order to follow the rule. "frequencies" means that there is no rule to learn."""
        return "order"

    def require_size(self, integers: int) -> None:
        require(
            integers <= self.size,
            f"{self.name}:{self.config} needs {integers:,} integers, but vocab_size={self.vocab_size} leaves only "
            f"{self.size:,}.",
        )

    def draw(self, rng: np.random.Generator, lengths: np.ndarray, frequencies: Frequencies) -> np.ndarray:
        """Draw rows of these lengths, concatenated. Each token is an integer from 0 to `size - 1`, or `SEPARATOR`."""
        raise NotImplementedError

    def rows(self, rng: np.random.Generator, lengths: np.ndarray, frequencies: Frequencies) -> Rows:
        """A language whose rule decides where a row ends overrides this instead of `draw`. Its rows may be shorter."""
        return Rows.of(self.draw(rng, lengths, frequencies), lengths)

    def marked(self, rng: np.random.Generator, lengths: np.ndarray, frequencies: Frequencies) -> list[Dependencies]:
        """Return (source, target) pairs for the same rows, if they rest on something that the rows do not show."""
        return []

    def dependencies(self, row: list[int]) -> list[tuple[int, int]]:
        """List the pairs of positions whose tokens depend on each other. Plots draw these as arcs."""
        return []

    def determined(self, row: list[int], causal: bool) -> list[int]:
        """List the positions at which a model that knows the rule predicts the right token.

        The model sees all the other tokens of the row or, if `causal`, only the earlier ones.
        """
        return sorted({max(pair) for pair in self.dependencies(row)})

    def log_probability(self, row: PartlyHidden, frequencies: Frequencies) -> float | None:
        """Return the log-probability that a row of this length has these visible tokens at these positions.

        The row must be one that the language can draw. Return None if there is no fast and exact way to compute it.
        """
        return None

    def context_of(self, row: PartlyHidden, position: int) -> slice:
        """Return the part of the row that bears on a hidden token, so that `log_probability` can skip the rest.

        The token must have the same distribution when that part is read as a row of its own.
        """
        return slice(0, len(row))


@dataclass(frozen=True, kw_only=True)
class Transduction(Language):
    """A language in which each row is an input, the separator, and an output computed from the input."""

    parity = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        require_range("min_length", self.min_length, 3)

    def dependencies(self, row: list[int]) -> list[tuple[int, int]]:
        """Pair each output token with the first equal input token that is not paired yet."""
        middle = separator_position(row)
        unpaired: dict[int, list[int]] = {}
        for position in reversed(range(middle)):
            unpaired.setdefault(row[position], []).append(position)
        pairs = []
        for position in range(middle + 1, len(row)):
            if candidates := unpaired.get(row[position]):
                pairs.append((candidates.pop(), position))
        return pairs

    @staticmethod
    def join_with_separator(inputs: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        """Join two matrices of rows side by side, with a column of separators between them."""
        return np.hstack([inputs, np.full((len(inputs), 1), SEPARATOR, inputs.dtype), outputs])


def all_visible(row: PartlyHidden) -> TypeGuard[Sequence[int]]:
    return None not in row


def separator_position(row: list[int]) -> int:
    """Find the first separator. A plot may show only the start of a row, so return its length if there is none."""
    return row.index(SEPARATOR) if SEPARATOR in row else len(row)


def cut_into_blocks(lengths: np.ndarray, block: int) -> np.ndarray:
    """Divide each row into blocks of `block` tokens, and return all their sizes. A row's last block may be shorter."""
    counts = -(-lengths // block)
    return np.minimum(block, np.repeat(lengths, counts) - block * row_positions(counts))


def blocks_of[T](row: Sequence[T], block: int) -> list[Sequence[T]]:
    """Divide one row into blocks of `block` tokens. The last may be shorter."""
    return [row[start : start + block] for start in range(0, len(row), block)]


def block_around(position: int, block: int) -> slice:
    """Return the block of a row that holds this position."""
    start = position - position % block
    return slice(start, start + block)


@lru_cache(4)
def probabilities(frequencies: Frequencies, below: int | None = None) -> list[float]:
    """Return the probability of each integer in `frequencies.draw`, as a list, which is faster to index one by one."""
    weights = frequencies.unigrams[:below]
    return (weights / weights.sum()).tolist()


def log_probability_of_draws(row: PartlyHidden, frequencies: Frequencies) -> float:
    """Return the log-probability of drawing the visible tokens independently from the uni-gram distribution."""
    probability = probabilities(frequencies)
    return sum(log(probability[token]) for token in row if token is not None)


def structure_of_blocks(shape: Shape, block: int) -> Structure:
    """Return the `Structure` of a language whose rows consist of shuffled blocks of this size.

    Position only tells a model which block a token is in, so order matters only if most rows have several blocks.
    """
    return "order" if block < (shape.min_length + shape.max_length) / 2 else "repeats"


def rows_by_length(lengths: np.ndarray, make: Callable[[int, int], np.ndarray]) -> np.ndarray:
    """Generate rows in groups of equal length, and return them concatenated in the order of `lengths`.

    `make(count, length)` must return all the rows of one length as a matrix.
    """
    offsets = offsets_of(lengths)
    tokens = np.empty(offsets[-1], np.int32)
    for length in np.flatnonzero(np.bincount(lengths)).tolist():
        starts = offsets[:-1][lengths == length]
        if length:  # the view has a window starting at every position, so one assignment copies whole rows
            sliding_window_view(tokens, length, writeable=True)[starts] = make(len(starts), length)
    return tokens


def random_permutations(rng: np.random.Generator, sizes: np.ndarray, among: int | None = None) -> np.ndarray:
    """Draw a random permutation of `range(size)` for each size, and concatenate them.

    If `among` is given, each is instead the first `size` entries of a permutation of `range(among)`.
    """

    def permutations(count: int, size: int) -> np.ndarray:
        matrix = np.tile(np.arange(among or size), (count, 1))
        return rng.permuted(matrix, axis=1, out=matrix)[:, :size]

    return rows_by_length(sizes, permutations)


def shuffled_within(rng: np.random.Generator, sizes: np.ndarray) -> np.ndarray:
    """Return indices that shuffle an array within consecutive blocks of these sizes."""
    return np.repeat(offsets_of(sizes)[:-1], sizes) + random_permutations(rng, sizes)


@cache
def compiled[T](function: Callable[..., T]) -> Callable[..., T]:
    """Compile a function with numba, for loops that NumPy cannot vectorise. numba is imported on the first call."""
    return numba.njit(cache=True, nogil=True)(function)
