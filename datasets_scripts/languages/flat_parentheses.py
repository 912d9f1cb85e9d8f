import re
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
from prelingual.datasets_scripts.languages.brackets import PAIRED, PAIRED_RULE, Parentheses, matched
from prelingual.datasets_scripts.tokenization.frequencies import Frequencies
from prelingual.errors import require, require_range, unknown


@dataclass(frozen=True, kw_only=True)
class FlatParentheses(Parentheses):
    name = "flat-parentheses"
    version = "1.0.0"
    rule = (
        "Twin tokens that may cross. A row is blocks of L tokens (any even L), the last one shorter. "
        f"A block holds uni-gram tokens, each twice, shuffled, so twins are under L apart. {PAIRED_RULE}"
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
        if match := re.fullmatch(rf"L(\d{{1,9}})(-{PAIRED})?", config):
            return {"block": int(match[1]), PAIRED: bool(match[2])}
        raise unknown(f"config of {cls.name}", config, cls.configs)

    @property
    def config(self) -> str:
        return f"L{self.block}{self.suffix}"

    @property
    def structure(self) -> Structure:
        return structure_of_blocks(self, self.block)

    def dependencies(self, row: list[int]) -> list[tuple[int, int]]:
        return matched(row, self.paired)

    def draw(self, rng: np.random.Generator, lengths: np.ndarray, frequencies: Frequencies) -> np.ndarray:
        openers = self.openers(rng, lengths.sum() // 2, frequencies)
        # Every size is even, so each block starts on a pair, and only its order is left to draw.
        order = shuffled_within(rng, cut_into_blocks(lengths, self.block))
        tokens = openers[order >> 1]
        if self.paired:
            places = np.empty_like(order)
            places[order] = np.arange(len(order))
            tokens[np.maximum(places[::2], places[1::2])] += 1
        return tokens
