"""The tasks of Ballout et al. 2023: a row is a sequence over a small alphabet, and has a class."""

from functools import cached_property
from typing import Any

import numpy as np

from prelingual.datasets_scripts.rows import Rows
from prelingual.datasets_scripts.tasks.base import TableRows, Task
from prelingual.datasets_scripts.tasks.examples import Examples
from prelingual.datasets_scripts.tokenization.special_tokens import MAX_SYMBOLS
from prelingual.errors import InputError, require
from prelingual.runs import Json


class SymbolTask(Task):
    symbolic = selects = True
    scored: tuple[str, ...] = ("test", "validation")
    example: str
    """Python that gives a row as `text`, for a card."""

    def outline(self) -> Json:
        return {**super().outline(), "example": self.example}

    def read(self, split: str) -> Examples:
        """Where the source has no validation split, it is a tenth of the training rows."""
        if split in ("train", "validation") and not self.find("validation"):
            return self._divided[split == "validation"]
        return super().read(split)

    @cached_property
    def _divided(self) -> tuple[Examples, Examples]:
        return self.validation_split(super().read("train"))

    def examples(self, rows: TableRows, labels: np.ndarray) -> Examples:
        symbols = Rows.from_bytes([self.symbols(place, cells[0]) for place, cells in rows])
        return Examples([], labels, symbols=symbols)

    def symbols(self, place: str, cell: Any) -> bytes:
        """Each symbol's number in the alphabet."""
        words = self.words(self.text(place, self.text_columns[0][0], cell))
        require(words, f"{place}: the row has no symbols.")
        require(
            len(words) <= MAX_SYMBOLS, f"{place}: the row has {len(words):,} symbols, and the limit is {MAX_SYMBOLS:,}."
        )
        try:
            return bytes(map(self._numbers.__getitem__, words))
        except KeyError as error:
            known = " ".join(self.alphabet)
            raise InputError(
                f"{place}: {error.args[0][:40]!r} is not one of the symbols of {self.name}: {known}"
            ) from None

    def words(self, text: str) -> list[str]:
        return text.split()

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {symbol: number for number, symbol in enumerate(self.alphabet)}
