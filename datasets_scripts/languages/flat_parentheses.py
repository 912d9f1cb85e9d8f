"""The `flat-parentheses` language: pairs of matching tokens, shuffled within blocks, so that pairs may cross."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from prelingual.datasets_scripts.languages.base import (
    MAX_LENGTH,
    Structure,
    cut_into_blocks,
    shuffled_within,
    structure_of_blocks,
)
from prelingual.datasets_scripts.languages.brackets import PAIRED, PAIRED_RULE, Parentheses, matching_pairs
from prelingual.datasets_scripts.tokenization.frequencies import Frequencies
from prelingual.errors import require, require_range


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
