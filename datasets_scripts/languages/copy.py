"""The `copy` language: short sequences of tokens, each followed at once by a copy of itself."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from prelingual.datasets_scripts.languages.base import MAX_LENGTH, Language, compiled
from prelingual.datasets_scripts.tokenization.frequencies import Frequencies
from prelingual.errors import require_range


@dataclass(frozen=True, kw_only=True)
class Copy(Language):
    name = "copy"
    version = "1.0.0"
    rule = (
        "A row is a series of words, each written twice in succession. A word is 1 to W tokens from the uni-gram "
        "distribution, and W can be any number. The last word of a row is shortened so that both copies fit."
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
        match = cls.match_config(r"W(\d{1,9})", config)
        return {"word": int(match[1])}

    @property
    def config(self) -> str:
        return f"W{self.word}"

    def dependencies(self, row: list[int]) -> list[tuple[int, int]]:
        """Pair each token with its copy, taking the longest word that repeats at each point.

        A row does not record where its words end, so this can guess wrong. Tokens left over then stay unpaired.
        """
        pairs = []
        start = 0
        while start < len(row):
            sizes = range(min(self.word, (len(row) - start) // 2), 0, -1)
            size = next((n for n in sizes if row[start : start + n] == row[start + n : start + 2 * n]), 0)
            pairs += [(position, position + size) for position in range(start, start + size)]
            start += 2 * size if size else 1
        return pairs

    def determined(self, row: list[int], causal: bool) -> list[int]:
        """Only the first token of a copy tells a causal model that the word has ended."""
        if not causal or self.word == 1:
            return super().determined(row, causal)
        return [
            copy
            for previous, (original, copy) in pairwise(self.dependencies(row))
            if previous == (original - 1, copy - 1)
        ]

    def draw(self, rng: np.random.Generator, lengths: np.ndarray, frequencies: Frequencies) -> np.ndarray:
        half = lengths.sum() // 2
        sizes = rng.integers(1, self.word, half, np.int32, endpoint=True)
        return compiled(_repeat_words)(lengths // 2, frequencies.draw(rng, half), sizes)


def _repeat_words(half_lengths: np.ndarray, originals: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Cut `originals` into words of these `sizes`, and write each word twice. Compiled with numba."""
    tokens = np.empty(2 * len(originals), np.int32)
    used = 0
    for left in half_lengths:
        while left:
            size = min(sizes[used], left)
            for offset in range(size):
                tokens[2 * used + offset] = tokens[2 * used + size + offset] = originals[used + offset]
            used += size
            left -= size
    return tokens
