"""Code shared by the languages whose rows consist of opening and closing tokens.

A closing token is its opening token plus a fixed `step`. A step of 0 means that both are the same token.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import log
from typing import Any

import numpy as np

from prelingual.datasets_scripts.languages.base import Language
from prelingual.datasets_scripts.tokenization.frequencies import Frequencies

PAIRED = "paired"
PAIRED_RULE = "In the paired configs, an even integer opens a pair and the next integer closes it."


@dataclass(frozen=True, kw_only=True)
class Parentheses(Language):
    """A language of pairs whose opening tokens come from the uni-gram distribution.

    A pair is the same token twice. With `paired`, it is two consecutive integers, as in Ri and Tsuruoka (2022).
    """

    parity = 0

    paired: bool = False

    @property
    def parameters(self) -> dict[str, Any]:
        """Leave out `paired` when it is false, so that stored runs keep their identity, which is a digest of these."""
        return {key: value for key, value in super().parameters.items() if key != PAIRED or value}

    @property
    def suffix(self) -> str:
        """The end of the config name: `-paired`, or nothing."""
        return f"-{PAIRED}" if self.paired else ""

    def openers(self, rng: np.random.Generator, count: int, frequencies: Frequencies) -> np.ndarray:
        """Draw the opening tokens of `count` pairs.

        With `paired`, each draw is rounded down to an even integer. The two tokens of a pair are neighbours in
        frequency rank and share their combined weight, so each keeps roughly its own frequency.
        """
        if self.paired:
            return frequencies.draw(rng, count, below=self.size // 2 * 2) & ~1
        return frequencies.draw(rng, count)


def draw_nested(lengths: np.ndarray, openers: np.ndarray, pushes: np.ndarray, step: int, max_depth: int) -> np.ndarray:
    """Generate well-nested rows with a stack. Call it through `compiled`.

    `pushes` says for each position whether to open a pair, if there is a choice. Once the depth equals the number of
    positions left in the row, the remaining tokens all close pairs.
    """
    tokens = np.empty(len(pushes), np.int32)
    stack = np.empty(lengths.max(), np.int32)
    position = opened = depth = 0
    for length in lengths:
        for left in range(length, 0, -1):
            if depth == 0 or (pushes[position] and depth < min(left, max_depth)):
                tokens[position] = stack[depth] = openers[opened]
                opened += 1
                depth += 1
            else:
                depth -= 1
                tokens[position] = stack[depth] + step
            position += 1
    return tokens


def log_probability_of_choices(opens: Sequence[bool], open_probability: float, max_depth: int) -> float:
    """Return the log-probability that a row opens a pair at these positions, and closes one at the others.

    There is a choice only where `draw_nested` has one.
    """
    total, depth = 0.0, 0
    for position, is_opening in enumerate(opens):
        if 0 < depth < min(len(opens) - position, max_depth):
            total += log(open_probability if is_opening else 1 - open_probability)
        depth += 1 if is_opening else -1
    return total


def nested_pairs(row: list[int], step: int) -> list[tuple[int, int]]:
    """Find the positions of each opening token and its closing token in a well-nested row."""
    opened: list[int] = []
    pairs = []
    for position, token in enumerate(row):
        if opened and row[opened[-1]] + step == token:
            pairs.append((opened.pop(), position))
        else:
            opened.append(position)
    return pairs


def matching_pairs(row: list[Any], step: int = 0) -> list[tuple[int, int]]:
    """Pair the position of each closing token with that of its latest unclosed opening token. Pairs may cross."""
    waiting: dict[Any, list[int]] = {}  # the positions of the open pairs, by the token that would close them
    pairs = []
    for position, token in enumerate(row):
        if waiting.get(token):
            pairs.append((waiting[token].pop(), position))
        else:
            waiting.setdefault(token + step if step else token, []).append(position)
    return pairs
