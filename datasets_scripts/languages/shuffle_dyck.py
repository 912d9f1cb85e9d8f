from dataclasses import dataclass

import numpy as np

from prelingual.datasets_scripts.languages.base import Structure, compiled
from prelingual.datasets_scripts.languages.brackets import matched
from prelingual.datasets_scripts.languages.dyck import Dyck
from prelingual.datasets_scripts.tokenization.frequencies import Frequencies


@dataclass(frozen=True, kw_only=True)
class ShuffleDyck(Dyck):
    name = "shuffle-dyck"
    version = "1.0.0"
    opens = 0.51
    rule = (
        f"K kinds of bracket that may cross, at most D open at once: opener i has the closer i + K. With probability "
        f"{opens}, open one; else close any of the kinds that are open. Every row closes all its pairs."
    )
    configs = ("K64-D8",)

    depth: int = 8

    @property
    def structure(self) -> Structure:
        """Any open bracket may close next, so counting each kind is enough to follow the rule."""
        return "repeats"

    def dependencies(self, row: list[int]) -> list[tuple[int, int]]:
        return matched(row, self.kinds)

    def draw(self, rng: np.random.Generator, lengths: np.ndarray, frequencies: Frequencies) -> np.ndarray:
        total = lengths.sum()
        openers = rng.integers(self.kinds, size=total // 2, dtype=np.int32)
        pushes, choices = rng.random(total) < self.opens, rng.random(total // 2)
        return compiled(_interleave)(lengths, openers, pushes, choices, self.kinds, self.depth)


def _interleave(
    lengths: np.ndarray, openers: np.ndarray, pushes: np.ndarray, choices: np.ndarray, kinds: int, deepest: int
) -> np.ndarray:
    tokens = np.empty(len(pushes), np.int32)
    counts, waiting = np.zeros(kinds, np.int32), np.empty(kinds, np.int32)  # each open kind waits once
    place = opened = closed = distinct = 0
    for length in lengths:
        for left in range(length, 0, -1):
            depth = opened - closed
            if depth == 0 or (pushes[place] and depth < min(left, deepest)):
                tokens[place] = kind = openers[opened]
                if not counts[kind]:
                    waiting[distinct] = kind
                    distinct += 1
                counts[kind] += 1
                opened += 1
            else:
                slot = int(choices[closed] * distinct)
                kind = waiting[slot]
                tokens[place] = kind + kinds
                counts[kind] -= 1
                if not counts[kind]:
                    distinct -= 1
                    waiting[slot] = waiting[distinct]
                closed += 1
            place += 1
    return tokens
