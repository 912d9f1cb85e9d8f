"""The `bigram` language: a Markov chain fitted to a reference text."""

from dataclasses import dataclass

import numpy as np

from prelingual.datasets_scripts.languages.base import Language, compiled
from prelingual.datasets_scripts.tokenization.frequencies import Frequencies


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
