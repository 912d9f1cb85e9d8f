"""Tasks whose rows are symbols and not words, so that no text tokenizer may read them."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from prelingual.datasets_scripts.rows import Rows
from prelingual.datasets_scripts.tasks.base import Classification, LabelledTask, Regression, TableRows
from prelingual.datasets_scripts.tasks.examples import Examples
from prelingual.datasets_scripts.tokenization.special_tokens import MAX_SYMBOLS
from prelingual.errors import InputError, require
from prelingual.runs import Json


class Symbolic(LabelledTask):
    @property
    def has_phrases(self) -> bool:
        return False

    def missing_file(self, stem: str) -> str:
        return f"No {stem} file for {self.name} in {self.data}, nor in its {self.folder}."


class IntegerTask(Symbolic, Regression):
    """Its rows hold a language's own integers, and may not be cut."""

    vocab_size: int
    longest_row: int
    """With the special tokens."""


class SymbolTask(Symbolic, Classification):
    """As in Ballout et al. (2023): a row is a sequence over a small alphabet, and has a class."""

    alphabet: tuple[str, ...]
    words_for: Mapping[str, str] = frozendict()
    """What English calls a symbol, where that differs."""
    selects_checkpoint = True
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
