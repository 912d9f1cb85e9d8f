"""The `uniform` language: a baseline with neither structure nor natural token frequencies."""

from dataclasses import dataclass
from math import log

import numpy as np

from prelingual.datasets_scripts.languages.base import Language, PartlyHidden, Structure, block_around
from prelingual.datasets_scripts.tokenization.frequencies import Frequencies


@dataclass(frozen=True, kw_only=True)
class Uniform(Language):
    name = "uniform"
    version = "1.0.0"
    rule = "Each token is drawn independently, and all tokens are equally likely."

    @property
    def uses_frequencies(self) -> bool:
        return False

    @property
    def structure(self) -> Structure:
        return "frequencies"

    def log_probability(self, row: PartlyHidden, frequencies: Frequencies) -> float:
        return -log(self.size) * (len(row) - row.count(None))

    def context_of(self, row: PartlyHidden, position: int) -> slice:
        return block_around(position, 1)

    def draw(self, rng: np.random.Generator, lengths: np.ndarray, frequencies: Frequencies) -> np.ndarray:
        return rng.integers(self.size, size=lengths.sum(), dtype=np.int32)
