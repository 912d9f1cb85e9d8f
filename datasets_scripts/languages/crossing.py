"""The `crossing` language: pairs of matching tokens, of which a chosen percentage may cross instead of nesting."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from prelingual.datasets_scripts.languages.base import MAX_LENGTH, compiled
from prelingual.datasets_scripts.languages.brackets import (
    PAIRED,
    PAIRED_RULE,
    Parentheses,
    draw_nested,
    matching_pairs,
    nested_pairs,
)
from prelingual.datasets_scripts.tokenization.frequencies import Frequencies
from prelingual.errors import require_range

OPEN_PROBABILITY = 0.49


@dataclass(frozen=True, kw_only=True)
class Crossing(Parentheses):
    name = "crossing"
    version = "1.0.0"
    rule = (
        f"A row consists of pairs of matching tokens, and a new pair opens with probability {OPEN_PROBABILITY}. P% of "
        "the pairs may cross others, and the rest nest. A crossing pair takes its length from the lengths of nested "
        f"pairs, and closes at the nearest free position if that one is taken. {PAIRED_RULE}"
    )
    origin = "Papadimitriou and Jurafsky (2023)"
    configs = ("P100", "P0", "P1", "P10", f"P100-{PAIRED}")

    percent: int = 100

    def __post_init__(self) -> None:
        super().__post_init__()
        require_range("P", self.percent, 0, 100)

    @classmethod
    def parse_config(cls, config: str) -> dict[str, Any]:
        match = cls.match_config(rf"P(\d{{1,9}})(-{PAIRED})?", config)
        return {"percent": int(match[1]), PAIRED: bool(match[2])}

    @property
    def config(self) -> str:
        return f"P{self.percent}{self.suffix}"

    def dependencies(self, row: list[int]) -> list[tuple[int, int]]:
        return matching_pairs(row, self.paired)

    def determined(self, row: list[int], causal: bool) -> list[int]:
        """If pairs may cross, the earlier tokens do not say which pair closes next."""
        if not causal:
            return super().determined(row, causal)
        return [] if self.percent else [closing for _, closing in nested_pairs(row, self.paired)]

    def draw(self, rng: np.random.Generator, lengths: np.ndarray, frequencies: Frequencies) -> np.ndarray:
        total = lengths.sum()
        pairs = total // 2
        pushes = rng.random(total) < OPEN_PROBABILITY
        # To find the lengths of nested pairs, nest these rows with pair i opened by i and closed by i + pairs.
        numbered = compiled(draw_nested)(lengths, np.arange(pairs, dtype=np.int32), pushes, pairs, MAX_LENGTH)
        positions = np.empty(total, np.int32)
        positions[numbered] = np.arange(total)
        distances = rng.choice(positions[pairs:] - positions[:pairs], pairs)
        distances *= rng.random(pairs) < self.percent / 100  # the other pairs get 0, and nest
        return compiled(_cross)(lengths, self.openers(rng, pairs, frequencies), pushes, distances, int(self.paired))


def _cross(
    lengths: np.ndarray, openers: np.ndarray, pushes: np.ndarray, distances: np.ndarray, step: int
) -> np.ndarray:
    """Generate rows in which the pairs with a distance of 0 nest, and the others may cross. Compiled with numba.

    A crossing pair closes at the free position nearest to its distance. If two are equally near, it takes the earlier.
    """
    tokens = np.full(len(pushes), -1, np.int32)
    stack = np.empty(lengths.max(), np.int32)
    end = opened = depth = 0
    for length in lengths:
        end += length
        free = length
        for position in range(end - length, end):
            if tokens[position] >= 0:
                continue
            if depth and not (pushes[position] and depth < free):
                depth -= 1
                tokens[position] = stack[depth] + step
            else:
                tokens[position] = opener = openers[opened]
                if distances[opened]:
                    wanted = min(position + distances[opened], end - 1)
                    away = 0
                    while not (position < wanted + away < end and tokens[wanted + away] < 0):
                        away = -away if away < 0 else -away - 1  # -1, 1, -2, 2, ...
                    tokens[wanted + away] = opener + step
                    free -= 1
                else:
                    stack[depth] = opener
                    depth += 1
                opened += 1
            free -= 1
    return tokens
