"""The `grammar` language: a fixed random hierarchy, in which each symbol expands into one of a few tuples."""

from dataclasses import dataclass
from functools import cached_property
from math import log
from typing import Any

import numpy as np

from prelingual.datasets_scripts.languages.base import MAX_LENGTH, Dependencies, Language, PartlyHidden
from prelingual.datasets_scripts.tokenization.frequencies import Frequencies
from prelingual.errors import require, require_range
from prelingual.seeds import stream

MAX_SYMBOLS, MAX_RULES = 1024, 1024


@dataclass(frozen=True, kw_only=True)
class Grammar(Language):
    name = "grammar"
    version = "1.0.0"
    rule = (
        "A random grammar of L levels. At each level, each of V symbols owns M tuples of S symbols, and no tuple has "
        "two owners. A row starts from a random symbol, and replaces every symbol by one of its tuples, L times over. "
        "So it has S to the power of L tokens. The config decides the grammar, and the seed only the rows."
    )
    origin = "Cagnetta et al. (2024)"
    configs = ("V16-M4-S2-L5", "V32-M8-S2-L3")
    can_grow = False

    symbols: int = 16
    rules: int = 4
    branches: int = 2
    levels: int = 5

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_size(self.symbols)
        require(
            self.rules <= self.symbols ** (self.branches - 1),
            f"There are too few tuples for {self.config}: M can be at most V to the power of S - 1.",
        )
        length = self.branches**self.levels
        require(self.min_length == self.max_length == length, f"Every row of {self.config} has {length:,} tokens.")

    @classmethod
    def parse_config(cls, config: str) -> dict[str, Any]:
        symbols, rules, branches, levels = map(
            int, cls.match_config(r"V(\d{1,9})-M(\d{1,9})-S(\d{1,9})-L(\d{1,9})", config).groups()
        )
        require_range("V", symbols, 2, MAX_SYMBOLS)
        require_range("M", rules, 1, MAX_RULES)
        require_range("S", branches, 2, 6)
        require_range("L", levels, 1, 16)
        length = branches**levels
        require(
            length <= MAX_LENGTH, f"A row of {config} would have {length:,} tokens, and the limit is {MAX_LENGTH:,}."
        )
        sizes = {"symbols": symbols, "rules": rules, "branches": branches, "levels": levels}
        return {**sizes, "min_length": length, "max_length": length}

    @property
    def config(self) -> str:
        return f"V{self.symbols}-M{self.rules}-S{self.branches}-L{self.levels}"

    @property
    def uses_frequencies(self) -> bool:
        return False

    @cached_property
    def tuples(self) -> list[np.ndarray]:
        """For each level from the root down, the tuples as `[symbol, rule, place]`."""
        shape, levels = (self.symbols,) * self.branches, []
        for level in range(self.levels):
            numbers = stream(0, "grammar", level).choice(np.prod(shape), (self.symbols, self.rules), replace=False)
            levels.append(np.stack(np.unravel_index(numbers, shape), -1).astype(np.int32))
        return levels

    def dependencies(self, row: list[int]) -> Dependencies:
        """Pair the first tokens of neighbouring subtrees that have the same parent."""
        spans = (self.branches**level for level in range(self.levels))
        return [
            (start - span, start)
            for span in spans
            for start in range(0, len(row), span)
            if start % (span * self.branches)
        ]

    def determined(self, row: list[int], causal: bool) -> list[int]:
        """How far the rest of a row narrows a token down varies, so the lowest loss is the measure here."""
        return []

    def log_probability(self, row: PartlyHidden, frequencies: Frequencies) -> float:
        """The inside algorithm: from the leaves up, find how likely each symbol is to give each subtree's tokens."""
        every_symbol = np.arange(self.symbols)
        inside = np.array([np.ones(self.symbols) if token is None else every_symbol == token for token in row])
        total = 0.0
        for tuples in reversed(self.tuples):
            children = inside.reshape(-1, self.branches, self.symbols)
            inside = children[:, np.arange(self.branches), tuples].prod(-1).mean(-1)
            scale = inside.max(1, keepdims=True)  # so that a long row does not underflow
            inside, total = inside / scale, total + np.log(scale).sum()
        return total + log(inside.mean())

    def draw(self, rng: np.random.Generator, lengths: np.ndarray, frequencies: Frequencies) -> np.ndarray:
        symbols = rng.integers(self.symbols, size=len(lengths), dtype=np.int32)
        for tuples in self.tuples:
            chosen = symbols * self.rules + rng.integers(self.rules, size=len(symbols), dtype=np.int16)
            symbols = tuples.reshape(-1, self.branches).take(chosen, 0).ravel()
        return symbols
