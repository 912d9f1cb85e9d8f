from dataclasses import dataclass
from typing import Any

import numpy as np

from prelingual.datasets_scripts.languages.base import Transduction, by_length, compiled
from prelingual.datasets_scripts.tokenization.frequencies import Frequencies
from prelingual.datasets_scripts.tokenization.special_tokens import SEPARATOR

OUTPUTS: dict[str, Any] = {"sort": np.sort, "reverse": np.fliplr, "identity": np.asarray}


@dataclass(frozen=True, kw_only=True)
class Procedural(Transduction):
    name = "procedural"
    version = "1.0.0"
    rule = (
        "Uni-gram tokens, the separator, then what a procedure makes of them: the distinct ones in the order first "
        "seen (set), or all of them sorted, reversed or unchanged."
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
            middle = [*row, SEPARATOR].index(SEPARATOR)  # a picture may have only the start of a row
            return [(2 * middle - place, place) for place in range(middle + 1, len(row))]
        return super().dependencies(row)

    def draw(self, rng: np.random.Generator, lengths: np.ndarray, frequencies: Frequencies) -> np.ndarray:
        def rows(count: int, length: int) -> np.ndarray:
            first = frequencies.draw(rng, count * (length // 2)).reshape(count, -1)
            return self.joined(first, OUTPUTS[self.procedure](first))

        if self.procedure in OUTPUTS:
            return by_length(lengths, rows)
        return compiled(_distinct)(lengths, frequencies.draw(rng, lengths.sum()), rng.random(len(lengths)), self.size)


def _distinct(lengths: np.ndarray, tokens: np.ndarray, choices: np.ndarray, size: int) -> np.ndarray:
    """A new token takes two places and a repeat one. So where one place is left, an earlier token is repeated."""
    seen_in, output, start = np.full(size, -1), np.empty(lengths.max(), np.int32), 0
    for row, length in enumerate(lengths):
        given = distinct = 0
        while given + 1 + distinct < length:
            if given + 2 + distinct == length:
                tokens[start + given] = tokens[start + int(choices[row] * given)]
            token = tokens[start + given]
            if seen_in[token] != row:
                seen_in[token], output[distinct] = row, token
                distinct += 1
            given += 1
        tokens[start + given] = SEPARATOR
        for number in range(distinct):
            tokens[start + given + 1 + number] = output[number]
        start += length
    return tokens
