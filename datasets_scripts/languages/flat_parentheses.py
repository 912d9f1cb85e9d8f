"""The `flat-parentheses` language: pairs of matching tokens, shuffled within blocks, so that pairs may cross."""

from collections import Counter
from dataclasses import dataclass
from functools import lru_cache
from math import lgamma, log
from typing import Any

import numpy as np

from prelingual.datasets_scripts.languages.base import (
    MAX_LENGTH,
    PartlyHidden,
    Structure,
    block_around,
    blocks_of,
    cut_into_blocks,
    probabilities,
    shuffled_within,
    structure_of_blocks,
)
from prelingual.datasets_scripts.languages.brackets import PAIRED, PAIRED_RULE, Parentheses, matching_pairs
from prelingual.datasets_scripts.tokenization.frequencies import Frequencies
from prelingual.errors import require, require_range

LONGEST_SUMMED_BLOCK = 512
"""Hidden tokens are summed over only in blocks up to this length, since the time per token grows with its square."""


@dataclass(frozen=True, kw_only=True)
class FlatParentheses(Parentheses):
    name = "flat-parentheses"
    version = "1.0.0"
    rule = (
        "A row consists of pairs of matching tokens, which may cross. It is divided into blocks of L tokens, for any "
        "even L, and the last block may be shorter. A block holds tokens from the uni-gram distribution, each twice, "
        f"in random order, so matching tokens are fewer than L positions apart. {PAIRED_RULE}"
    )
    configs = ("L128", "L2", "L4", "L6", f"L128-{PAIRED}")
    differences = "The authors' code mixes blocks of 4 and 6 tokens in L6."

    block: int = 128

    def __post_init__(self) -> None:
        super().__post_init__()
        nearest = " or ".join(f"L{block}" for block in (self.block - 1, self.block + 1) if block)
        require(self.block % 2 == 0, f"L{self.block} is odd, but a block holds pairs and must be even. Try {nearest}.")
        require_range("L", self.block, 2, MAX_LENGTH)

    @classmethod
    def parse_config(cls, config: str) -> dict[str, Any]:
        match = cls.match_config(rf"L(\d{{1,9}})(-{PAIRED})?", config)
        return {"block": int(match[1]), PAIRED: bool(match[2])}

    @property
    def config(self) -> str:
        return f"L{self.block}{self.suffix}"

    @property
    def structure(self) -> Structure:
        return structure_of_blocks(self, self.block)

    def dependencies(self, row: list[int]) -> list[tuple[int, int]]:
        return matching_pairs(row, self.paired)

    def determined(self, row: list[int], causal: bool) -> list[int]:
        """Before the last token of a whole block, several pairs may be open, or a new one may open."""
        return list(range(self.block - 1, len(row), self.block)) if causal else super().determined(row, causal)

    def log_probability(self, row: PartlyHidden, frequencies: Frequencies) -> float | None:
        if self.paired or (min(self.block, len(row)) > LONGEST_SUMMED_BLOCK and None in row):
            return None
        probability = probabilities(frequencies)
        return sum(_block_log_probability(block, probability) for block in blocks_of(row, self.block))

    def context_of(self, row: PartlyHidden, position: int) -> slice:
        return block_around(position, self.block)

    def draw(self, rng: np.random.Generator, lengths: np.ndarray, frequencies: Frequencies) -> np.ndarray:
        openers = self.openers(rng, lengths.sum() // 2, frequencies)
        # Before shuffling, pair i is at 2i and 2i + 1. Every block has an even size, so no pair spans two blocks.
        order = shuffled_within(rng, cut_into_blocks(lengths, self.block))
        tokens = openers[order >> 1]
        if self.paired:  # the later token of each pair closes it
            positions = np.empty_like(order)
            positions[order] = np.arange(len(order))
            tokens[np.maximum(positions[::2], positions[1::2])] += 1
        return tokens


def _block_log_probability(block: PartlyHidden, probability: list[float]) -> float:
    """Return the log-probability of the visible tokens of a block of n tokens, of which h are hidden.

    A block with k pairs of each token has the probability (n/2)!/n! ∏ p^k (2k)!/k!. If a token is visible v times,
    the sum over the hidden tokens is (n/2)! h!/n! times the coefficient of x^(n/2) in ∏ Σ_k (px)^k (2k)!/(k! (2k-v)!).
    Each of those sums is exp(px) times a polynomial, and the exponentials of all tokens, seen or not, make exp(x).
    """
    counts = Counter([token for token in block if token is not None])
    hidden = len(block) - counts.total()
    # The visible tokens with an odd count each need one hidden token. The other hidden tokens form extra pairs.
    extra_pairs = (hidden - sum(count & 1 for count in counts.values())) // 2
    total = lgamma(len(block) // 2 + 1) + lgamma(hidden + 1) - lgamma(len(block) + 1)
    series = np.cumprod([1.0, *(1 / power for power in range(1, extra_pairs + 1))]) if extra_pairs else [1.0]  # exp(x)
    for token, count in counts.items():
        log_lowest_term, polynomial = _token_polynomial(count, probability[token])
        total += log_lowest_term
        if extra_pairs and count > 1:
            series = np.convolve(series, polynomial)[: extra_pairs + 1]
    return total + log(series[extra_pairs])


@lru_cache(2**14)
def _token_polynomial(count: int, probability: float) -> tuple[float, np.ndarray]:
    """Return the log of the lowest coefficient of a token's polynomial, and all its coefficients divided by that one.

    The polynomial is Σ_j v!/(j! (v-2j)!) 2^(v-2j) (px)^(v-j), where v is `count`.
    """
    logs = [
        lgamma(count + 1)
        - lgamma(j + 1)
        - lgamma(count - 2 * j + 1)
        + (count - 2 * j) * log(2)
        + (count - j) * log(probability)
        for j in range(count // 2, -1, -1)
    ]
    return logs[0], np.exp(np.subtract(logs, logs[0]))
