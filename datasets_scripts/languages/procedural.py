"""The `procedural` language: an input, the separator, and the result of a simple procedure such as sorting."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from prelingual.datasets_scripts.languages.base import (
    PartlyHidden,
    Transduction,
    compiled,
    log_probability_of_draws,
    rows_by_length,
    separator_position,
)
from prelingual.datasets_scripts.tokenization.frequencies import Frequencies
from prelingual.datasets_scripts.tokenization.special_tokens import SEPARATOR

OUTPUTS: frozendict[str, Any] = frozendict(sort=np.sort, reverse=np.fliplr, identity=np.asarray)
"""The procedures whose output is as long as their input. Each maps a matrix of rows to another."""


@dataclass(frozen=True, kw_only=True)
class Procedural(Transduction):
    name = "procedural"
    version = "1.0.0"
    rule = (
        "A row is a sequence of tokens from the uni-gram distribution, the separator, and the output of a procedure "
        "on that sequence. The set config outputs the distinct tokens in order of first appearance. The sort, reverse "
        "and identity configs output all the tokens sorted, reversed or unchanged."
    )
    origin = "Wu et al. (2022)"
    configs = ("set", *OUTPUTS)

    procedure: str = "set"

    @classmethod
    def parse_config(cls, config: str) -> dict[str, Any]:
        return {**super().parse_config(config), "procedure": config}

    @property
    def config(self) -> str:
        return self.procedure

    def dependencies(self, row: list[int]) -> list[tuple[int, int]]:
        if self.procedure == "reverse":
            middle = separator_position(row)
            return [(2 * middle - position, position) for position in range(middle + 1, len(row))]
        return super().dependencies(row)

    def log_probability(self, row: PartlyHidden, frequencies: Frequencies) -> float | None:
        """Only the input is drawn, and the rest of the row follows from it."""
        if self.procedure not in OUTPUTS or None in row:
            return None
        return log_probability_of_draws(row[: len(row) // 2], frequencies)

    def draw(self, rng: np.random.Generator, lengths: np.ndarray, frequencies: Frequencies) -> np.ndarray:
        def rows(count: int, length: int) -> np.ndarray:
            inputs = frequencies.draw(rng, count * (length // 2)).reshape(count, -1)
            return self.join_with_separator(inputs, OUTPUTS[self.procedure](inputs))

        if self.procedure in OUTPUTS:
            return rows_by_length(lengths, rows)
        return compiled(_set_rows)(lengths, frequencies.draw(rng, lengths.sum()), rng.random(len(lengths)), self.size)


def _set_rows(lengths: np.ndarray, tokens: np.ndarray, choices: np.ndarray, size: int) -> np.ndarray:
    """Generate the rows of the `set` config, overwriting the uni-gram draws in `tokens`. Compiled with numba.

    A new token takes two positions, one in the input and one in the output, and a repeated token takes one. So when a
    row has only one position left, it repeats an earlier token, picked by that row's random number in `choices`.
    """
    last_row_of = np.full(size, -1)
    output = np.empty(lengths.max(), np.int32)
    start = 0
    for row, length in enumerate(lengths):
        inputs = distinct = 0
        while inputs + 1 + distinct < length:
            if inputs + 2 + distinct == length:
                tokens[start + inputs] = tokens[start + int(choices[row] * inputs)]
            token = tokens[start + inputs]
            if last_row_of[token] != row:
                last_row_of[token] = row
                output[distinct] = token
                distinct += 1
            inputs += 1
        tokens[start + inputs] = SEPARATOR
        for number in range(distinct):
            tokens[start + inputs + 1 + number] = output[number]
        start += length
    return tokens
