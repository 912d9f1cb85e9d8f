"""The `unigram` language: a baseline with natural token frequencies and no structure."""

from dataclasses import dataclass

import numpy as np

from prelingual.datasets_scripts.languages.base import (
    Language,
    PartlyHidden,
    Structure,
    block_around,
    log_probability_of_draws,
)
from prelingual.datasets_scripts.tokenization.frequencies import Frequencies


@dataclass(frozen=True, kw_only=True)
class Unigram(Language):
    name = "unigram"
    version = "1.0.0"
    rule = "Each token is drawn independently from the uni-gram distribution."

    @property
    def structure(self) -> Structure:
        return "frequencies"

    def log_probability(self, row: PartlyHidden, frequencies: Frequencies) -> float:
        return log_probability_of_draws(row, frequencies)

    def context_of(self, row: PartlyHidden, position: int) -> slice:
        return block_around(position, 1)

    def draw(self, rng: np.random.Generator, lengths: np.ndarray, frequencies: Frequencies) -> np.ndarray:
        return frequencies.draw(rng, lengths.sum())
