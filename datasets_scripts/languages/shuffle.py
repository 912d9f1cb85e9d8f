"""The `shuffle` language: blocks of consecutive integers, each in random order."""

from dataclasses import dataclass
from math import lgamma, log
from typing import Any

import numpy as np

from prelingual.datasets_scripts.languages.base import (
    Language,
    PartlyHidden,
    Structure,
    block_around,
    blocks_of,
    cut_into_blocks,
    probabilities,
    random_permutations,
    structure_of_blocks,
)
from prelingual.datasets_scripts.tokenization.frequencies import Frequencies
from prelingual.errors import require, require_range

MAX_BLOCK = 4096


@dataclass(frozen=True, kw_only=True)
class Shuffle(Language):
    name = "shuffle"
    version = "1.0.0"
    rule = (
        "A row is a series of blocks, and a block is N consecutive integers in random order, for any N. The last "
        "block of a row is cut to fit. The lowest integer of a block is drawn uniformly or, in the -unigram configs, "
        "from the uni-gram distribution."
    )
    configs = tuple(f"N{block}{starts}" for starts in ("", "-unigram") for block in (64, 4, 6, 8, 16, 32))
    differences = (
        "The paper suggests that a block's lowest integer is uniform, but the authors' code draws it as the -unigram "
        "configs do. Blocks then overlap and tokens repeat, which adds explicit dependencies to a test of implicit "
        "ones."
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
        match = cls.match_config(r"N(\d{1,9})(-unigram)?", config)
        return {"block": int(match[1]), "unigram_starts": bool(match[2])}

    @property
    def config(self) -> str:
        return f"N{self.block}-unigram" if self.unigram_starts else f"N{self.block}"

    @property
    def uses_frequencies(self) -> bool:
        return self.unigram_starts

    @property
    def structure(self) -> Structure:
        return "frequencies" if self.block == 1 else structure_of_blocks(self, self.block)

    def dependencies(self, row: list[int]) -> list[tuple[int, int]]:
        """Pair each integer with the next higher integer in the same block."""
        positions = {(position // self.block, token): position for position, token in enumerate(row)}
        return [
            (position, positions[block, token + 1])
            for (block, token), position in positions.items()
            if (block, token + 1) in positions
        ]

    def determined(self, row: list[int], causal: bool) -> list[int]:
        """The rest of a whole block gives away a missing integer, unless that is the block's lowest or highest."""
        positions = []
        for start in range(0, len(row) - self.block + 1, self.block):
            end = start + self.block
            lowest = min(row[start:end])
            candidates = range(end - 1 if causal else start, end)
            positions += [position for position in candidates if 0 < row[position] - lowest < self.block - 1]
        return positions

    def log_probability(self, row: PartlyHidden, frequencies: Frequencies) -> float:
        """Sum over the lowest integers that fit a block's visible tokens. Given one, all orders are equally likely."""
        possible_starts = self.size - self.block + 1
        total = 0.0
        for block in blocks_of(row, self.block):
            if visible := [token for token in block if token is not None]:
                low, high = max(0, max(visible) - self.block + 1), min(min(visible) + 1, possible_starts)
                if self.unigram_starts:
                    total += log(sum(probabilities(frequencies, possible_starts)[low:high]))
                else:
                    total += log((high - low) / possible_starts)
                total += lgamma(self.block - len(visible) + 1) - lgamma(self.block + 1)
        return total

    def context_of(self, row: PartlyHidden, position: int) -> slice:
        return block_around(position, self.block)

    def draw(self, rng: np.random.Generator, lengths: np.ndarray, frequencies: Frequencies) -> np.ndarray:
        sizes = cut_into_blocks(lengths, self.block)
        possible_starts = self.size - self.block + 1
        if self.unigram_starts:
            starts = frequencies.draw(rng, len(sizes), below=possible_starts)
        else:
            starts = rng.integers(possible_starts, size=len(sizes), dtype=np.int32)
        return np.repeat(starts, sizes) + random_permutations(rng, sizes, among=self.block)
