from dataclasses import dataclass

import numpy as np

from prelingual.datasets_scripts.frequencies import Frequencies
from prelingual.datasets_scripts.languages.base import Language, compiled

PUSH = 0.4


@dataclass(frozen=True, kw_only=True)
class NestingParentheses(Language):
    name = "nesting-parentheses"
    version = "1.0.0"
    rule = (
        f"Twin tokens that nest. With probability {PUSH}, or on an empty stack, push and emit a uni-gram token; "
        "else pop and emit. Every row closes all its pairs."
    )
    differences = (
        "The authors' code cuts one long stream into rows, so pairs can straddle rows, "
        "and makes about 24M tokens where the paper has 100M."
    )
    even_rows = True

    def dependencies(self, row: list[int]) -> list[tuple[int, int]]:
        opened, pairs = list[int](), []
        for place, token in enumerate(row):
            if opened and row[opened[-1]] == token:
                pairs.append((opened.pop(), place))
            else:
                opened.append(place)
        return pairs

    def draw(self, rng: np.random.Generator, lengths: np.ndarray, frequencies: Frequencies) -> np.ndarray:
        total = lengths.sum()
        return compiled(_nest)(lengths, frequencies.draw(rng, total // 2), rng.random(total) < PUSH)


def _nest(lengths: np.ndarray, openers: np.ndarray, pushes: np.ndarray) -> np.ndarray:
    tokens = np.empty(len(pushes), np.int32)
    stack = np.empty(lengths.max(), np.int32)
    place = opened = depth = 0
    for length in lengths:
        for left in range(length, 0, -1):
            if depth == 0 or (pushes[place] and depth < left):
                tokens[place] = stack[depth] = openers[opened]
                opened += 1
                depth += 1
            else:
                depth -= 1
                tokens[place] = stack[depth]
            place += 1
    return tokens
