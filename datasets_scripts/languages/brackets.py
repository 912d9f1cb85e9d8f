"""What the languages of openers and closers share. A closer is its opener plus a `step`, which is 0 for twins."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from prelingual.datasets_scripts.languages.base import Language
from prelingual.datasets_scripts.tokenization.frequencies import Frequencies

PAIRED = "paired"
PAIRED_RULE = "In paired configs an opener is even, and its closer is the next integer."


@dataclass(frozen=True, kw_only=True)
class Parentheses(Language):
    """Pairs of uni-gram tokens: twins, or the paired tokens of Ri and Tsuruoka (2022)."""

    parity = 0

    paired: bool = False

    @property
    def parameters(self) -> dict[str, Any]:
        """Twins do not name the option: a run's identity is a digest of these."""
        return {key: value for key, value in super().parameters.items() if key != PAIRED or value}

    @property
    def suffix(self) -> str:
        return f"-{PAIRED}" * self.paired

    def openers(self, rng: np.random.Generator, count: int, frequencies: Frequencies) -> np.ndarray:
        """Partners are neighbours in rank and share their weight, so each keeps about its own frequency."""
        if self.paired:
            return frequencies.draw(rng, count, below=self.size // 2 * 2) & ~1
        return frequencies.draw(rng, count)


def nest(lengths: np.ndarray, openers: np.ndarray, pushes: np.ndarray, step: int, deepest: int) -> np.ndarray:
    """To be compiled. Once the depth equals the places left, only pops follow."""
    tokens = np.empty(len(pushes), np.int32)
    stack = np.empty(lengths.max(), np.int32)
    place = opened = depth = 0
    for length in lengths:
        for left in range(length, 0, -1):
            if depth == 0 or (pushes[place] and depth < min(left, deepest)):
                tokens[place] = stack[depth] = openers[opened]
                opened += 1
                depth += 1
            else:
                depth -= 1
                tokens[place] = stack[depth] + step
            place += 1
    return tokens


def nested(row: list[int], step: int) -> list[tuple[int, int]]:
    opened, pairs = list[int](), []
    for place, token in enumerate(row):
        if opened and row[opened[-1]] + step == token:
            pairs.append((opened.pop(), place))
        else:
            opened.append(place)
    return pairs


def matched(row: list[Any], step: int = 0) -> list[tuple[int, int]]:
    """Each closer with the latest of its openers that is still free."""
    waiting: dict[Any, list[int]] = {}
    pairs = []
    for place, token in enumerate(row):
        if waiting.get(token):
            pairs.append((waiting[token].pop(), place))
        else:
            waiting.setdefault(token + step if step else token, []).append(place)
    return pairs
