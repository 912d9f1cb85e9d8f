"""The `bigram` language: a Markov chain fitted to a reference text."""

from bisect import bisect_left
from dataclasses import dataclass
from functools import lru_cache
from math import log

import numpy as np

from prelingual.datasets_scripts.languages.base import Language, PartlyHidden, compiled, probabilities
from prelingual.datasets_scripts.tokenization.frequencies import Frequencies

CACHED_DISTRIBUTIONS = 256  # 60 MB with a vocabulary of 30,000


@dataclass(frozen=True, kw_only=True)
class Bigram(Language):
    name = "bigram"
    version = "1.0.0"
    rule = (
        "Each token is drawn given the one before it, using the bi-gram counts of a reference. The first token of a "
        "row, and any token after one that has no successor in the reference, is drawn from the uni-gram "
        "distribution."
    )
    differences = "The authors' code uses a reduced vocabulary, and permutes it."
    needs_reference = True

    def dependencies(self, row: list[int]) -> list[tuple[int, int]]:
        return [(position - 1, position) for position in range(1, len(row))]

    def determined(self, row: list[int], causal: bool) -> list[int]:
        return []

    def log_probability(self, row: PartlyHidden, frequencies: Frequencies) -> float | None:
        if frequencies.bigrams is None:  # a dataset that was published without its word pairs
            return None
        chain = _chain_of(frequencies)
        total, previous, previous_position = 0.0, None, -1
        for position, token in enumerate(row):
            if token is not None:
                total += log(chain.probability(previous, position - previous_position, token))
                previous, previous_position = token, position
        return total

    def context_of(self, row: PartlyHidden, position: int) -> slice:
        """In a Markov chain, only the nearest visible token on each side matters."""
        start = stop = position
        while start > 0 and row[start] is None:
            start -= 1
        while stop < len(row) and row[stop] is None:
            stop += 1
        return slice(start, stop + 1)

    def draw(self, rng: np.random.Generator, lengths: np.ndarray, frequencies: Frequencies) -> np.ndarray:
        total = lengths.sum()
        tokens = frequencies.draw(rng, total)
        chances = rng.random(total)
        counts = frequencies.bigrams
        return compiled(_walk)(lengths, tokens, chances, counts.indptr, counts.indices, frequencies.cumulative_bigrams)


def _walk(
    lengths: np.ndarray,
    tokens: np.ndarray,
    chances: np.ndarray,
    starts: np.ndarray,
    successors: np.ndarray,
    cumulative: np.ndarray,
) -> np.ndarray:
    """Run the Markov chain, overwriting `tokens` in place. Compiled with numba.

    `tokens` starts as uni-gram draws, which are kept at the start of a row and after a token with no successor.
    `chances` has one uniform random number for each token. `starts` and `successors` are the CSR index arrays of the
    bi-gram counts, and `cumulative` is the running total of those counts.
    """
    row_start = 0
    for length in lengths:
        for position in range(row_start + 1, row_start + length):
            low, high = starts[tokens[position - 1]], starts[tokens[position - 1] + 1]
            if low < high:
                target = cumulative[low] + int(chances[position] * (cumulative[high] - cumulative[low]))
                tokens[position] = successors[low + np.searchsorted(cumulative[low + 1 : high], target, side="right")]
        row_start += length
    return tokens


class MarkovChain:
    """The probability that one token follows another after some steps. None stands for the start of a row.

    Powers of the transition matrix are too dense to store, so it computes and caches only the rows that are asked for.
    """

    def __init__(self, frequencies: Frequencies) -> None:
        totals = frequencies.bigrams.sum(1)
        self.unigrams = np.array(probabilities(frequencies))
        self.dead_ends = totals == 0
        """The tokens with no successor, which are followed by a uni-gram token."""
        self.by_row = frequencies.bigrams.astype(np.float64).sorted_indices()
        self.by_row.data /= np.repeat(totals, np.diff(self.by_row.indptr))
        self.by_column = self.by_row.T.tocsr()
        self.distribution = lru_cache(CACHED_DISTRIBUTIONS)(self._distribution)

    def probability(self, first: int | None, steps: int, last: int) -> float:
        if steps > 1:  # one column of the matrix is enough for the last step
            before, restarts = self.distribution(first, steps - 1)
            column = slice(*self.by_column.indptr[last : last + 2])
            return (
                before.take(self.by_column.indices[column]) @ self.by_column.data[column]
                + restarts * self.unigrams[last]
            )
        if first is None or self.dead_ends[first]:
            return self.unigrams[last]
        starts = self.by_row.indptr
        return self.by_row.data[bisect_left(self.by_row.indices.data, last, starts[first], starts[first + 1])]

    def _distribution(self, first: int | None, steps: int) -> tuple[np.ndarray, float]:
        """Return the distribution of the token that comes `steps` after `first`, and its mass on dead ends."""
        if steps > 1:
            before, restarts = self.distribution(first, steps - 1)
            after = self.by_column @ before + restarts * self.unigrams
        elif first is None or self.dead_ends[first]:
            after = self.unigrams
        else:
            row = slice(*self.by_row.indptr[first : first + 2])
            after = np.zeros(len(self.unigrams))
            after[self.by_row.indices[row]] = self.by_row.data[row]
        return after, after[self.dead_ends].sum()


_chain_of = lru_cache(1)(MarkovChain)
