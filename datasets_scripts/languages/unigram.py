"""The `unigram` language: a baseline with natural token frequencies and no structure."""

from dataclasses import dataclass

import numpy as np

from prelingual.datasets_scripts.languages.base import Language, Structure
from prelingual.datasets_scripts.tokenization.frequencies import Frequencies


@dataclass(frozen=True, kw_only=True)
class Unigram(Language):
    name = "unigram"
    version = "1.0.0"
    rule = "Each token is drawn independently from the uni-gram distribution."

    @property
    def structure(self) -> Structure:
        return "frequencies"

    def draw(self, rng: np.random.Generator, lengths: np.ndarray, frequencies: Frequencies) -> np.ndarray:
        return frequencies.draw(rng, lengths.sum())
