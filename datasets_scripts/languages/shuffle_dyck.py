"""The `shuffle-dyck` language: brackets of several kinds that may close in any order."""

from collections import Counter
from dataclasses import dataclass
from math import log

import numpy as np

from prelingual.datasets_scripts.languages.base import PartlyHidden, Structure, all_visible, compiled
from prelingual.datasets_scripts.languages.brackets import matching_pairs
from prelingual.datasets_scripts.languages.dyck import Dyck
from prelingual.datasets_scripts.tokenization.frequencies import Frequencies


@dataclass(frozen=True, kw_only=True)
class ShuffleDyck(Dyck):
    name = "shuffle-dyck"
    version = "1.0.0"
    open_probability = 0.51
    rule = (
        "Brackets of K kinds that may cross, with at most D open at once. The integer i opens a bracket and i + K "
        f"closes it. With probability {open_probability} the next token opens a bracket of a random kind, and "
        "otherwise it closes one, chosen uniformly among the kinds that are open. Every row closes all its brackets."
    )
    configs = ("K64-D8",)

    depth: int = 8

    @property
    def structure(self) -> Structure:
        """Any open bracket may close next, so a model only needs to count the brackets of each kind."""
        return "repeats"

    def dependencies(self, row: list[int]) -> list[tuple[int, int]]:
        return matching_pairs(row, self.kinds)

    def determined(self, row: list[int], causal: bool) -> list[int]:
        return [] if causal else super().determined(row, causal)

    def log_probability(self, row: PartlyHidden, frequencies: Frequencies) -> float | None:
        """Add to the choices of `dyck` that of the kind which closes."""
        total = super().log_probability(row, frequencies)
        if total is None or not all_visible(row):
            return None
        open_kinds: Counter[int] = Counter()
        for token in row:
            if token < self.kinds:
                open_kinds[token] += 1
            else:
                total -= log(len(open_kinds))
                kind = token - self.kinds
                open_kinds[kind] -= 1
                if not open_kinds[kind]:
                    del open_kinds[kind]
        return total

    def draw(self, rng: np.random.Generator, lengths: np.ndarray, frequencies: Frequencies) -> np.ndarray:
        total = lengths.sum()
        openers = rng.integers(self.kinds, size=total // 2, dtype=np.int32)
        pushes = rng.random(total) < self.open_probability
        choices = rng.random(total // 2)
        return compiled(_interleave)(lengths, openers, pushes, choices, self.kinds, self.depth)


def _interleave(
    lengths: np.ndarray, openers: np.ndarray, pushes: np.ndarray, choices: np.ndarray, kinds: int, max_depth: int
) -> np.ndarray:
    """Generate rows in which any open kind of bracket may close next. Compiled with numba.

    `pushes` says for each position whether to open a bracket, if there is a choice. `choices` has one uniform random
    number for each closing bracket, which picks its kind.
    """
    tokens = np.empty(len(pushes), np.int32)
    counts = np.zeros(kinds, np.int32)  # the number of open brackets of each kind
    open_kinds = np.empty(kinds, np.int32)  # its first `distinct` entries list each open kind once
    position = opened = closed = distinct = 0
    for length in lengths:
        for left in range(length, 0, -1):
            depth = opened - closed
            if depth == 0 or (pushes[position] and depth < min(left, max_depth)):
                tokens[position] = kind = openers[opened]
                if not counts[kind]:
                    open_kinds[distinct] = kind
                    distinct += 1
                counts[kind] += 1
                opened += 1
            else:
                slot = int(choices[closed] * distinct)
                kind = open_kinds[slot]
                tokens[position] = kind + kinds
                counts[kind] -= 1
                if not counts[kind]:
                    distinct -= 1
                    open_kinds[slot] = open_kinds[distinct]
                closed += 1
            position += 1
    return tokens
