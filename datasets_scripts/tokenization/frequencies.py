"""Token frequencies, from a reference's counts or the built-in Zipf law, and fast sampling from them."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np

from prelingual.datasets_scripts.rows import offsets_of

DRAWS_AT_ONCE = 2**15  # few enough that the arrays stay in the CPU cache


@dataclass(frozen=True, eq=False)
class Frequencies:
    """The uni-gram weights of a language's integers and, for a reference, its bi-gram counts."""

    unigrams: np.ndarray
    """The weight of each integer, most frequent first."""
    bigrams: Any = None
    """A reference's bi-gram counts as a SciPy CSR array, indexed `[first, second]`. None if there are none."""
    _guide_tables: dict[int | None, GuideTable] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def zipf(cls, size: int) -> Self:
        """Build the default Zipf law, which fits Chiang and Lee's English counts with a KL divergence of 0.04 nats."""
        return cls((np.arange(1, size + 1) + 0.72) ** -1.03)

    @cached_property
    def cumulative_bigrams(self) -> np.ndarray:
        """The running total of the non-zero bi-gram counts, starting at 0 and ending with their sum."""
        return offsets_of(self.bigrams.data)

    def most_frequent(self, size: int) -> Frequencies:
        """Keep only the `size` most frequent integers."""
        return Frequencies(self.unigrams[:size], None if self.bigrams is None else self.bigrams[:size, :size])

    def draw(self, rng: np.random.Generator, count: int, below: int | None = None) -> np.ndarray:
        """Draw independent integers from the uni-gram distribution, restricted to those under `below` if given."""
        if below not in self._guide_tables:
            self._guide_tables[below] = GuideTable(self.unigrams[:below])
        look_up = self._guide_tables[below].look_up
        if count <= DRAWS_AT_ONCE:
            return look_up(rng.random(count))
        chunk_sizes = (min(DRAWS_AT_ONCE, left) for left in range(count, 0, -DRAWS_AT_ONCE))
        return np.concatenate([look_up(rng.random(size)) for size in chunk_sizes])


class GuideTable:
    """Inverse-CDF sampling from a discrete distribution, by the guide table method of Chen and Asau.

    SciPy has this method too, but it takes a second to import and holds the GIL.
    """

    def __init__(self, weights: np.ndarray) -> None:
        self.cumulative = np.cumsum(weights, dtype=np.float64)
        self.cells = 8 << len(weights).bit_length()  # a power of two, so that no draw is rounded into the next cell
        cell_starts = np.arange(self.cells) / self.cells * self.cumulative[-1]
        self.first_tokens = self.cumulative.searchsorted(cell_starts).astype(np.int32)

    def look_up(self, chances: np.ndarray) -> np.ndarray:
        """Convert uniform random numbers in [0, 1) to tokens. This overwrites `chances`."""
        tokens = self.first_tokens.take((chances * self.cells).astype(np.intp))
        chances *= self.cumulative[-1]
        too_low = np.flatnonzero(self.cumulative.take(tokens) < chances)
        tokens[too_low] += 1  # this corrects nearly all of them, since few cells overlap more than two tokens
        too_low = too_low[self.cumulative[tokens[too_low]] < chances[too_low]]
        tokens[too_low] = self.cumulative.searchsorted(chances[too_low])
        return tokens


def entropy(counts: np.ndarray) -> float:
    """Compute the entropy, in nats, of the distribution with these counts."""
    shares = counts[counts > 0] / counts.sum()
    return float(-(shares * np.log(shares)).sum())
