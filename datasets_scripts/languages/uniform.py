"""The `uniform` language: a baseline with neither structure nor natural token frequencies."""

from dataclasses import dataclass

import numpy as np

from prelingual.datasets_scripts.languages.base import Language, Structure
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

    def draw(self, rng: np.random.Generator, lengths: np.ndarray, frequencies: Frequencies) -> np.ndarray:
        return rng.integers(self.size, size=lengths.sum(), dtype=np.int32)
