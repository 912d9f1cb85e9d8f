import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from prelingual.datasets_scripts.languages.base import (
    Language,
    Structure,
    cut_into_blocks,
    shuffled_places,
    structure_of_blocks,
)
from prelingual.datasets_scripts.tokenization.frequencies import Frequencies
from prelingual.errors import require, require_range, unknown

MAX_BLOCK = 4096


@dataclass(frozen=True, kw_only=True)
class Shuffle(Language):
    name = "shuffle"
    version = "1.0.0"
    rule = (
        "Blocks of N consecutive integers (any N), shuffled; a row's last block is cut to fit. "
        "A block's lowest integer is uniform, or in -unigram configs follows the uni-gram distribution."
    )
    configs = tuple(f"N{block}{starts}" for starts in ("", "-unigram") for block in (64, 4, 6, 8, 16, 32))
    differences = (
        "The paper reads as uniform starts, but the authors' code draws them as the -unigram configs do. "
        "Blocks then overlap, and the repeated tokens mix explicit dependencies into a test of implicit ones."
    )

    block: int = 64
    unigram_starts: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        require_range("N", self.block, 1, MAX_BLOCK)
        require(
            self.block <= self.size,
            f"A block of N{self.block} does not fit in the {self.size} integers of vocab_size={self.vocab_size}.",
        )

    @classmethod
    def parse_config(cls, config: str) -> dict[str, Any]:
        if match := re.fullmatch(r"N(\d{1,9})(-unigram)?", config):
            return {"block": int(match[1]), "unigram_starts": bool(match[2])}
        raise unknown(f"config of {cls.name}", config, cls.configs)

    @property
    def config(self) -> str:
        return f"N{self.block}{'-unigram' * self.unigram_starts}"

    @property
    def uses_frequencies(self) -> bool:
        return self.unigram_starts

    @property
    def structure(self) -> Structure:
        return "frequencies" if self.block == 1 else structure_of_blocks(self, self.block)

    def dependencies(self, row: list[int]) -> list[tuple[int, int]]:
        """Each integer with the next one up in its block."""
        places = {(place // self.block, token): place for place, token in enumerate(row)}
        return [
            (place, places[block, token + 1])
            for (block, token), place in places.items()
            if (block, token + 1) in places
        ]

    def draw(self, rng: np.random.Generator, lengths: np.ndarray, frequencies: Frequencies) -> np.ndarray:
        sizes = cut_into_blocks(lengths, self.block)
        room = self.size - self.block + 1
        if self.unigram_starts:
            starts = frequencies.draw(rng, len(sizes), below=room)
        else:
            starts = rng.integers(room, size=len(sizes), dtype=np.int32)
        return np.repeat(starts, sizes) + shuffled_places(rng, sizes, among=self.block)
