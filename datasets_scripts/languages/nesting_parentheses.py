"""The `nesting-parentheses` language: well-nested pairs of matching tokens, generated with a stack."""

from dataclasses import dataclass
from math import log
from typing import Any

import numpy as np

from prelingual.datasets_scripts.languages.base import MAX_LENGTH, PartlyHidden, all_visible, compiled, probabilities
from prelingual.datasets_scripts.languages.brackets import (
    PAIRED,
    PAIRED_RULE,
    Parentheses,
    draw_nested,
    log_probability_of_choices,
    nested_pairs,
)
from prelingual.datasets_scripts.tokenization.frequencies import Frequencies

OPEN_PROBABILITY = 0.4


@dataclass(frozen=True, kw_only=True)
class NestingParentheses(Parentheses):
    name = "nesting-parentheses"
    version = "1.0.0"
    rule = (
        f"A row consists of well-nested pairs of matching tokens. With probability {OPEN_PROBABILITY}, or when no pair "
        "is open, the next token is drawn from the uni-gram distribution and opens a pair. Otherwise it closes the "
        f"innermost open pair. Every row closes all its pairs. {PAIRED_RULE}"
    )
    configs = ("default", PAIRED)
    differences = (
        "The authors' code cuts one long stream into rows, so pairs can span two rows, "
        "and makes about 24M tokens where the paper has 100M."
    )

    @classmethod
    def parse_config(cls, config: str) -> dict[str, Any]:
        return {**super().parse_config(config), PAIRED: config == PAIRED}

    @property
    def config(self) -> str:
        return PAIRED if self.paired else "default"

    def dependencies(self, row: list[int]) -> list[tuple[int, int]]:
        return nested_pairs(row, self.paired)

    def log_probability(self, row: PartlyHidden, frequencies: Frequencies) -> float | None:
        """Rows without paired tokens are ambiguous: a token that equals the innermost open one may open or close."""
        if not (self.paired and all_visible(row)):
            return None
        probability = probabilities(frequencies, self.size // 2 * 2)
        openers = sum(log(probability[token] + probability[token + 1]) for token in row if token % 2 == 0)
        return openers + log_probability_of_choices([token % 2 == 0 for token in row], OPEN_PROBABILITY, MAX_LENGTH)

    def draw(self, rng: np.random.Generator, lengths: np.ndarray, frequencies: Frequencies) -> np.ndarray:
        total = lengths.sum()
        openers = self.openers(rng, total // 2, frequencies)
        return compiled(draw_nested)(
            lengths, openers, rng.random(total) < OPEN_PROBABILITY, int(self.paired), MAX_LENGTH
        )
