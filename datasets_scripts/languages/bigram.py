from dataclasses import dataclass

import numpy as np

from prelingual.datasets_scripts.languages.base import Language, compiled
from prelingual.datasets_scripts.tokenization.frequencies import Frequencies


@dataclass(frozen=True, kw_only=True)
class Bigram(Language):
    name = "bigram"
    version = "1.0.0"
    rule = (
        "A Markov chain on a reference's bi-gram counts. A row's first token, and any after a token "
        "with no successor, comes from the uni-gram distribution."
    )
    differences = "The authors' code uses a reduced vocabulary, and permutes it."
    needs_reference = True

    def dependencies(self, row: list[int]) -> list[tuple[int, int]]:
        return [(place - 1, place) for place in range(1, len(row))]

    def draw(self, rng: np.random.Generator, lengths: np.ndarray, frequencies: Frequencies) -> np.ndarray:
        total, chain = lengths.sum(), frequencies.bigrams
        fresh, chances = frequencies.draw(rng, total), rng.random(total)
        return compiled(_walk)(lengths, fresh, chances, chain.indptr, chain.indices, frequencies.running_bigrams)


def _walk(
    lengths: np.ndarray,
    tokens: np.ndarray,
    chances: np.ndarray,
    starts: np.ndarray,
    successors: np.ndarray,
    running: np.ndarray,
) -> np.ndarray:
    """Replace each uni-gram draw that follows a token with successors by one of those."""
    row = 0
    for length in lengths:
        for place in range(row + 1, row + length):
            low, high = starts[tokens[place - 1]], starts[tokens[place - 1] + 1]
            if low < high:
                ticket = running[low] + int(chances[place] * (running[high] - running[low]))
                tokens[place] = successors[low + np.searchsorted(running[low + 1 : high], ticket, side="right")]
        row += length
    return tokens
