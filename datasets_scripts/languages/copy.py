import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from prelingual.datasets_scripts.languages.base import MAX_LENGTH, Language, compiled
from prelingual.datasets_scripts.tokenization.frequencies import Frequencies
from prelingual.errors import require_range, unknown


@dataclass(frozen=True, kw_only=True)
class Copy(Language):
    name = "copy"
    version = "1.0.0"
    rule = (
        "A word of 1 to W uni-gram tokens (any W), then the same word again. Words follow one another, and a row's "
        "last word is cut to fit twice."
    )
    origin = "Hu et al. (2025), who call it ww"
    configs = ("W16",)
    parity = 0

    word: int = 16

    def __post_init__(self) -> None:
        super().__post_init__()
        require_range("W", self.word, 1, MAX_LENGTH)

    @classmethod
    def parse_config(cls, config: str) -> dict[str, Any]:
        if match := re.fullmatch(r"W(\d{1,9})", config):
            return {"word": int(match[1])}
        raise unknown(f"config of {cls.name}", config, cls.configs)

    @property
    def config(self) -> str:
        return f"W{self.word}"

    def dependencies(self, row: list[int]) -> list[tuple[int, int]]:
        """By the longest word that repeats at each start. What is left over after a wrong guess gets no arcs."""
        start, pairs = 0, []
        while start < len(row):
            sizes = range(min(self.word, (len(row) - start) // 2), 0, -1)
            size = next((n for n in sizes if row[start : start + n] == row[start + n : start + 2 * n]), 0)
            pairs += [(place, place + size) for place in range(start, start + size)]
            start += 2 * size or 1
        return pairs

    def draw(self, rng: np.random.Generator, lengths: np.ndarray, frequencies: Frequencies) -> np.ndarray:
        half = lengths.sum() // 2
        sizes = rng.integers(1, self.word, half, np.int32, endpoint=True)
        return compiled(_double)(lengths // 2, frequencies.draw(rng, half), sizes)


def _double(halves: np.ndarray, fresh: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    tokens, used = np.empty(2 * len(fresh), np.int32), 0
    for left in halves:
        while left:
            size = min(sizes[used], left)
            for letter in range(size):
                tokens[2 * used + letter] = tokens[2 * used + size + letter] = fresh[used + letter]
            used, left = used + size, left - size
    return tokens
