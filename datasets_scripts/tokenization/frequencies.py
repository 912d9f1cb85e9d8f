"""How often a language's integers occur: by a reference's counts, or by the built-in Zipf law."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np

from prelingual.datasets_scripts.rows import offsets_of

AT_ONCE = 2**15  # which the cache can hold


@dataclass(frozen=True, eq=False)
class Frequencies:
    unigrams: np.ndarray
    """The weight of each integer, most frequent first."""
    bigrams: Any = None
    """A reference's sparse counts, `[first, second]`."""
    _guides: dict[int | None, Guide] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def zipf(cls, size: int) -> Self:
        """A fit to the English counts of Chiang and Lee, with a KL divergence of 0.04 nats."""
        return cls((np.arange(1, size + 1) + 0.72) ** -1.03)

    @cached_property
    def running_bigrams(self) -> np.ndarray:
        """The total of the stored bi-gram counts before each one, and after the last."""
        return offsets_of(self.bigrams.data)

    def most_frequent(self, size: int) -> Frequencies:
        return Frequencies(self.unigrams[:size], None if self.bigrams is None else self.bigrams[:size, :size])

    def draw(self, rng: np.random.Generator, count: int, below: int | None = None) -> np.ndarray:
        """Independent integers from the uni-gram distribution, or from its part under `below`."""
        if below not in self._guides:
            self._guides[below] = Guide(self.unigrams[:below])
        look_up = self._guides[below].look_up
        if count <= AT_ONCE:
            return look_up(rng.random(count))
        return np.concatenate([look_up(rng.random(min(AT_ONCE, left))) for left in range(count, 0, -AT_ONCE)])


class Guide:
    """Inverts a distribution by Chen and Asau's guide table. SciPy's takes a second to import, and holds the GIL."""

    def __init__(self, weights: np.ndarray) -> None:
        self.running = np.cumsum(weights, dtype=np.float64)
        self.cells = 8 << len(weights).bit_length()  # a power of two, so that no draw is rounded into the next cell
        self.firsts = self.running.searchsorted(np.arange(self.cells) / self.cells * self.running[-1]).astype(np.int32)

    def look_up(self, chances: np.ndarray) -> np.ndarray:
        tokens = self.firsts.take((chances * self.cells).astype(np.intp))
        chances *= self.running[-1]
        short = np.flatnonzero(self.running.take(tokens) < chances)
        tokens[short] += 1  # which settles nearly all, since few cells hold the ends of two tokens
        short = short[self.running[tokens[short]] < chances[short]]
        tokens[short] = self.running.searchsorted(chances[short])
        return tokens


def entropy(counts: np.ndarray) -> float:
    """In nats."""
    shares = counts[counts > 0] / counts.sum()
    return float(-(shares * np.log(shares)).sum())
