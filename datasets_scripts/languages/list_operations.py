"""The languages `stack`, `union` and `delete`: an input, the separator, and the result of an operation on a list."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from prelingual.datasets_scripts.languages.base import Dependencies, Language, compiled
from prelingual.datasets_scripts.rows import Rows
from prelingual.datasets_scripts.tokenization.frequencies import Frequencies
from prelingual.datasets_scripts.tokenization.special_tokens import SEPARATOR
from prelingual.errors import require_range

SYMBOLS = 99
"""The inputs are the integers from 1 to this, all equally likely."""
POP = 0
PAPER_INPUTS = 64


@dataclass(frozen=True, kw_only=True)
class ListOperation(Language):
    """A row has as many inputs as fit its drawn length whatever the output, so most rows are shorter than that."""

    version = "1.0.0"
    origin = "Shinnick et al. (2025)"
    configs = ("default", "paper")
    other_tokens: ClassVar[int]
    """The most tokens in a row besides the inputs and an output as long as they are."""

    paper: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        require_range("min_length", self.min_length, 4 + self.other_tokens)
        self.require_size(SYMBOLS + 1)

    @classmethod
    def parse_config(cls, config: str) -> dict[str, Any]:
        super().parse_config(config)
        length = 2 * PAPER_INPUTS + cls.other_tokens
        return {"paper": True, "min_length": length, "max_length": length} if config == "paper" else {}

    @property
    def config(self) -> str:
        return "paper" if self.paper else "default"

    @property
    def uses_frequencies(self) -> bool:
        return False

    def inputs(self, lengths: np.ndarray) -> np.ndarray:
        return (lengths - self.other_tokens) // 2

    def determined(self, row: list[int], causal: bool) -> list[int]:
        return list(range(len(row) - row[::-1].index(SEPARATOR), len(row)))

    def with_outputs(self, row: list[int], sources: list[int]) -> Dependencies:
        """Pair these input positions with the output's, in order. A plot may show only the start of a row."""
        has_output = row.count(SEPARATOR) == min(self.other_tokens, 2)
        return list(zip(sources, self.determined(row, True), strict=False)) if has_output else []


@dataclass(frozen=True, kw_only=True)
class Stack(ListOperation):
    name = "stack"
    rule = (
        "A row is a series of operations on a stack, the separator, and what the stack then holds, from the top. 0 "
        f"pops, and any of 1 to {SYMBOLS} that is not on the stack pushes itself. An operation pushes with probability "
        "0.75 in the first two thirds and 0.25 after, and always if the stack holds one token or none. Otherwise the "
        f"last one pops. The paper config has {PAPER_INPUTS} operations."
    )
    other_tokens = 1

    def dependencies(self, row: list[int]) -> Dependencies:
        stack: list[int] = []
        for position, token in enumerate(row):
            if token == SEPARATOR:
                break
            stack = stack[:-1] if token == POP else [*stack, position]
        return self.with_outputs(row, stack[::-1])

    def rows(self, rng: np.random.Generator, lengths: np.ndarray, frequencies: Frequencies) -> Rows:
        inputs = self.inputs(lengths)
        return Rows.of(*compiled(_stack_rows)(inputs, rng.random((inputs.sum(), 2), np.float32)))


@dataclass(frozen=True, kw_only=True)
class Union(ListOperation):
    name = "union"
    rule = (
        f"A row is two lists of tokens from 1 to {SYMBOLS}, each followed by the separator, and then their distinct "
        f"tokens in order of first appearance. The paper config has {PAPER_INPUTS} tokens in the two lists."
    )
    other_tokens = 2

    def dependencies(self, row: list[int]) -> Dependencies:
        return self.with_outputs(row, [row.index(token) for token in dict.fromkeys(row) if token != SEPARATOR])

    def rows(self, rng: np.random.Generator, lengths: np.ndarray, frequencies: Frequencies) -> Rows:
        inputs = self.inputs(lengths)
        return Rows.of(*compiled(_union_rows)(inputs, rng.integers(1, SYMBOLS + 1, inputs.sum(), np.int32)))


@dataclass(frozen=True, kw_only=True)
class Delete(ListOperation):
    name = "delete"
    rule = (
        f"A row is a list of tokens from 1 to {SYMBOLS}, the separator, one more such token, the separator, and the "
        f"list without that token's first occurrence, if it has one. The paper config has lists of {PAPER_INPUTS}."
    )
    other_tokens = 3

    def dependencies(self, row: list[int]) -> Dependencies:
        if row.count(SEPARATOR) < 2:
            return []
        inputs = row.index(SEPARATOR)
        deleted = row.index(row[inputs + 1])
        return self.with_outputs(row, [position for position in range(inputs) if position != deleted])

    def rows(self, rng: np.random.Generator, lengths: np.ndarray, frequencies: Frequencies) -> Rows:
        inputs = self.inputs(lengths)
        draws = rng.integers(1, SYMBOLS + 1, inputs.sum() + len(inputs), np.int32)
        return Rows.of(*compiled(_delete_rows)(inputs, draws))


# These three are compiled with numba. Each takes the rows' numbers of inputs, and returns their tokens and lengths.


def _stack_rows(inputs: np.ndarray, draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`draws` has two uniform numbers for each operation: one decides whether it pushes, and one what."""
    tokens, lengths = np.empty(2 * len(draws) + len(inputs), np.int32), np.empty_like(inputs)
    symbols = np.arange(1, SYMBOLS + 1)  # the first `depth` are the stack, and the others are free
    end = drawn = 0
    for row, count in enumerate(inputs):
        depth = 0
        for step in range(count):
            chance = 0.0 if step == count - 1 or depth == SYMBOLS else 0.75 if 3 * step < 2 * count else 0.25
            if depth < 2 or draws[drawn, 0] < chance:
                chosen = depth + int(draws[drawn, 1] * (SYMBOLS - depth))
                symbols[depth], symbols[chosen] = symbols[chosen], symbols[depth]
                tokens[end + step] = symbols[depth]
                depth += 1
            else:
                tokens[end + step] = POP
                depth -= 1
            drawn += 1
        tokens[end + count] = SEPARATOR
        for level in range(depth):
            tokens[end + count + depth - level] = symbols[level]
        lengths[row] = count + 1 + depth
        end += lengths[row]
    return tokens[:end], lengths


def _union_rows(inputs: np.ndarray, draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    tokens, lengths = np.empty(2 * (len(draws) + len(inputs)), np.int32), np.empty_like(inputs)
    last_row_of = np.full(SYMBOLS + 1, -1)
    start = drawn = 0
    for row, count in enumerate(inputs):
        tokens[start + count // 2] = tokens[start + count + 1] = SEPARATOR
        end = start + count + 2
        for step in range(count):
            token = tokens[start + step + (step >= count // 2)] = draws[drawn + step]
            if last_row_of[token] != row:
                last_row_of[token] = row
                tokens[end] = token
                end += 1
        lengths[row] = end - start
        start, drawn = end, drawn + count
    return tokens[:start], lengths


def _delete_rows(inputs: np.ndarray, draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    tokens, lengths = np.empty(2 * len(draws) + len(inputs), np.int32), np.empty_like(inputs)
    start = drawn = 0
    for row, count in enumerate(inputs):
        tokens[start + count] = tokens[start + count + 2] = SEPARATOR
        to_delete = tokens[start + count + 1] = draws[drawn + count]
        end = start + count + 3
        for step in range(count):
            token = tokens[start + step] = draws[drawn + step]
            if token == to_delete:
                to_delete = -1
            else:
                tokens[end] = token
                end += 1
        lengths[row] = end - start
        start, drawn = end, drawn + count + 1
    return tokens[:start], lengths
