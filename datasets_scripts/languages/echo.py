from dataclasses import dataclass
from typing import Any

import numpy as np

from prelingual.datasets_scripts.languages.base import Structure, Transduction, by_length
from prelingual.datasets_scripts.tokenization.frequencies import Frequencies


@dataclass(frozen=True, kw_only=True)
class Echo(Transduction):
    name = "echo"
    version = "1.0.0"
    rule = (
        "T uni-gram tokens, the separator, then the same tokens reordered: sorted by their places plus Gaussian noise "
        "of deviation T × u², with u uniform. So copies run from exact to fully shuffled. In the config "
        "partial, each row also draws a share, uniformly, and replaces that much of its copy by new tokens."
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
        """Every row repeats its tokens, but only some rows keep their order."""
        return "repeats"

    def draw(self, rng: np.random.Generator, lengths: np.ndarray, frequencies: Frequencies) -> np.ndarray:
        def rows(count: int, length: int) -> np.ndarray:
            size = length // 2
            first = frequencies.draw(rng, count * size).reshape(count, size)
            noise = rng.standard_normal((count, size)) * size * rng.random((count, 1)) ** 2
            second = np.take_along_axis(first, np.argsort(np.arange(size) + noise), 1)
            if self.partial:
                replaced = rng.random((count, size)) < rng.random((count, 1))
                second[replaced] = frequencies.draw(rng, int(replaced.sum()))
            return self.joined(first, second)

        return by_length(lengths, rows)
