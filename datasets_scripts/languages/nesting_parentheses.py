from dataclasses import dataclass
from typing import Any

import numpy as np

from prelingual.datasets_scripts.languages.base import MAX_LENGTH, compiled
from prelingual.datasets_scripts.languages.brackets import PAIRED, PAIRED_RULE, Parentheses, nest, nested
from prelingual.datasets_scripts.tokenization.frequencies import Frequencies

PUSH = 0.4


@dataclass(frozen=True, kw_only=True)
class NestingParentheses(Parentheses):
    name = "nesting-parentheses"
    version = "1.0.0"
    rule = (
        f"Twin tokens that nest. With probability {PUSH}, or on an empty stack, push and emit a uni-gram token; "
        f"else pop and emit. Every row closes all its pairs. {PAIRED_RULE}"
    )
    configs = ("default", PAIRED)
    differences = (
        "The authors' code cuts one long stream into rows, so pairs can straddle rows, "
        "and makes about 24M tokens where the paper has 100M."
    )

    @classmethod
    def parse_config(cls, config: str) -> dict[str, Any]:
        return {**super().parse_config(config), PAIRED: config == PAIRED}

    @property
    def config(self) -> str:
        return PAIRED if self.paired else "default"

    def dependencies(self, row: list[int]) -> list[tuple[int, int]]:
        return nested(row, self.paired)

    def draw(self, rng: np.random.Generator, lengths: np.ndarray, frequencies: Frequencies) -> np.ndarray:
        total = lengths.sum()
        openers = self.openers(rng, total // 2, frequencies)
        return compiled(nest)(lengths, openers, rng.random(total) < PUSH, int(self.paired), MAX_LENGTH)
