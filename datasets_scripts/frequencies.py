"""How often a language's integers occur: by a reference's counts, or by the built-in Zipf law."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from prelingual.datasets_scripts.rows import offsets_of


@dataclass(frozen=True, eq=False)
class Frequencies:
    unigrams: np.ndarray
    """The weight of each integer, most frequent first."""
    bigrams: Any = None
    """A reference's sparse counts, `[first, second]`."""

    @classmethod
    def zipf(cls, size: int) -> Self:
        """A fit to the English counts of Chiang and Lee, with a KL divergence of 0.04 nats."""
        return cls((np.arange(1, size + 1) + 0.72) ** -1.03)

    @cached_property
    def running_bigrams(self) -> np.ndarray:
        """The total of the stored bi-gram counts before each one, and after the last."""
        return offsets_of(self.bigrams.data)

    def most_frequent(self, size: int) -> "Frequencies":
        return Frequencies(self.unigrams[:size], None if self.bigrams is None else self.bigrams[:size, :size])

    def draw(self, rng: np.random.Generator, count: int, below: int | None = None) -> np.ndarray:
        """Independent integers from the uni-gram distribution, or from its part under `below`."""
        from scipy.stats.sampling import DiscreteGuideTable  # scipy.stats takes a second to import

        table = DiscreteGuideTable(self.unigrams[:below].astype(np.float64), random_state=rng)
        return table.rvs(int(count)).astype(np.int32, copy=False)


def entropy(counts: np.ndarray) -> float:
    """In nats."""
    shares = counts[counts > 0] / counts.sum()
    return float(-(shares * np.log(shares)).sum())
