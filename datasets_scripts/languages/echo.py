"""The `echo` language: a sequence, the separator, and a copy of the sequence that is shuffled to a random degree."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from prelingual.datasets_scripts.languages.base import Structure, Transduction, rows_by_length
from prelingual.datasets_scripts.tokenization.frequencies import Frequencies


@dataclass(frozen=True, kw_only=True)
class Echo(Transduction):
    name = "echo"
    version = "1.0.0"
    rule = (
        "A row is T tokens from the uni-gram distribution, the separator, and a reordered copy of those tokens. The "
        "copy is sorted by position plus Gaussian noise with standard deviation T × u², where u is uniform and drawn "
        "once for each row. So copies range from exact to fully shuffled. In the partial config, each row also "
        "replaces a uniformly drawn fraction of its copy with new tokens."
    )
    origin = "prelingual, with the similarity of sentences in mind"
    configs = ("default", "partial")
    own_lengths = True

    min_length: int = 7
    max_length: int = 49
    partial: bool = False

    @classmethod
    def parse_config(cls, config: str) -> dict[str, Any]:
        return {**super().parse_config(config), "partial": config == "partial"}

    @property
    def config(self) -> str:
        return "partial" if self.partial else "default"

    @property
    def structure(self) -> Structure:
        """Every row repeats its tokens, but only some rows keep their order, so order is not needed."""
        return "repeats"

    def determined(self, row: list[int], causal: bool) -> list[int]:
        """Any token that is left may come next in the copy, and with `partial` any token may have been replaced."""
        return [] if causal or self.partial else super().determined(row, causal)

    def draw(self, rng: np.random.Generator, lengths: np.ndarray, frequencies: Frequencies) -> np.ndarray:
        def rows(count: int, length: int) -> np.ndarray:
            size = length // 2
            original = frequencies.draw(rng, count * size).reshape(count, size)
            noise = rng.standard_normal((count, size)) * size * rng.random((count, 1)) ** 2
            copy = np.take_along_axis(original, np.argsort(np.arange(size) + noise), 1)
            if self.partial:
                replaced = rng.random((count, size)) < rng.random((count, 1))
                copy[replaced] = frequencies.draw(rng, int(replaced.sum()))
            return self.join_with_separator(original, copy)

        return rows_by_length(lengths, rows)
