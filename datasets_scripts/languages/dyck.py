"""The `dyck` language: well-nested brackets of several kinds, with a limit on their depth."""

from dataclasses import dataclass
from math import log
from typing import Any, ClassVar

import numpy as np

from prelingual.datasets_scripts.languages.base import MAX_LENGTH, Language, PartlyHidden, all_visible, compiled
from prelingual.datasets_scripts.languages.brackets import draw_nested, log_probability_of_choices, nested_pairs
from prelingual.datasets_scripts.tokenization.frequencies import Frequencies
from prelingual.errors import require, require_range


@dataclass(frozen=True, kw_only=True)
class Dyck(Language):
    name = "dyck"
    version = "1.0.0"
    open_probability: ClassVar[float] = 0.5
    rule = (
        "Well-nested brackets of K kinds, at most D deep. The integer i opens a bracket and i + K closes it. With "
        f"probability {open_probability} the next token opens a bracket of a random kind, and otherwise it closes the "
        "innermost one. Every row closes all its brackets."
    )
    origin = "Hu et al. (2025)"
    configs: ClassVar[tuple[str, ...]] = ("K64-D16",)
    parity = 0

    kinds: int = 64
    depth: int = 16

    def __post_init__(self) -> None:
        super().__post_init__()
        require_range("K", self.kinds, 1)
        require_range("D", self.depth, 1, MAX_LENGTH)
        require(
            2 * self.kinds <= self.size,
            f"K{self.kinds} needs {2 * self.kinds} integers, but vocab_size={self.vocab_size} leaves only {self.size}.",
        )

    @classmethod
    def parse_config(cls, config: str) -> dict[str, Any]:
        match = cls.match_config(r"K(\d{1,9})(?:-D(\d{1,9}))?", config)
        return {"kinds": int(match[1]), "depth": int(match[2] or cls.depth)}

    @property
    def config(self) -> str:
        return f"K{self.kinds}-D{self.depth}"

    @property
    def uses_frequencies(self) -> bool:
        return False

    def dependencies(self, row: list[int]) -> list[tuple[int, int]]:
        return nested_pairs(row, self.kinds)

    def determined(self, row: list[int], causal: bool) -> list[int]:
        """With one kind of bracket, opening is as likely as closing, so a causal model can only guess."""
        return [] if causal and self.kinds == 1 else super().determined(row, causal)

    def log_probability(self, row: PartlyHidden, frequencies: Frequencies) -> float | None:
        if not all_visible(row):
            return None
        choices = log_probability_of_choices([token < self.kinds for token in row], self.open_probability, self.depth)
        return choices - len(row) // 2 * log(self.kinds)

    def draw(self, rng: np.random.Generator, lengths: np.ndarray, frequencies: Frequencies) -> np.ndarray:
        total = lengths.sum()
        openers = rng.integers(self.kinds, size=total // 2, dtype=np.int32)
        return compiled(draw_nested)(
            lengths, openers, rng.random(total) < self.open_probability, self.kinds, self.depth
        )
