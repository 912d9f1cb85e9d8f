"""The base classes of tasks whose rows hold symbols instead of words, and so must not go through a text tokenizer."""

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
    """What `IntegerTask` and `SymbolTask` have in common."""

    @property
    def has_phrases(self) -> bool:
        return False

    def missing_file_message(self, stem: str) -> str:
        return f"No {stem} file for {self.name} in {self.data}, nor in its {self.folder}."


class IntegerTask(Symbolic, Regression):
    """A regression on rows of the integers that artificial languages use. Its rows must not be truncated."""

    vocab_size: int
    longest_row: int
    """The length of the longest row, including the special tokens."""


class SymbolTask(Symbolic, Classification):
    """Classification of sequences over a small alphabet, as in Ballout et al. (2023)."""

    alphabet: tuple[str, ...]
    english_names: Mapping[str, str] = frozendict()
    """The English word for a symbol, where that is not the symbol itself. Text models reuse its embedding."""
    selects_checkpoint = True
    makes_validation_split = True
    scored: tuple[str, ...] = ("test", "validation")
    example: str
    """Python code for a model card, which sets `text` to an example row."""

    def outline(self) -> Json:
        return {**super().outline(), "example": self.example}

    def read(self, split: str) -> Examples:
        """Read a split. If the source has no validation split, a tenth of the training rows is held out as one."""
        if split in ("train", "validation") and not self.find_split("validation"):
            train, validation = self._train_and_validation
            return train if split == "train" else validation
        return super().read(split)

    @cached_property
    def _train_and_validation(self) -> tuple[Examples, Examples]:
        return self.validation_split(super().read("train"))

    def make_examples(self, rows: TableRows, labels: np.ndarray) -> Examples:
        symbols = Rows.from_bytes([self.parse_symbols(location, cells[0]) for location, cells in rows])
        return Examples([], labels, symbols=symbols)

    def parse_symbols(self, location: str, cell: Any) -> bytes:
        """Return the index in the alphabet of each symbol in a cell."""
        words = self.split_symbols(self.parse_text(location, self.text_columns[0][0], cell))
        require(words, f"{location}: the row has no symbols.")
        require(
            len(words) <= MAX_SYMBOLS,
            f"{location}: the row has {len(words):,} symbols, and the limit is {MAX_SYMBOLS:,}.",
        )
        try:
            return bytes(map(self._symbol_indices.__getitem__, words))
        except KeyError as error:
            known = " ".join(self.alphabet)
            raise InputError(
                f"{location}: {error.args[0][:40]!r} is not one of the symbols of {self.name}: {known}"
            ) from None

    def split_symbols(self, text: str) -> list[str]:
        return text.split()

    @cached_property
    def _symbol_indices(self) -> dict[str, int]:
        return {symbol: number for number, symbol in enumerate(self.alphabet)}
