"""What a task is: texts, labels, a metric, and where they come from."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from prelingual.datasets_scripts.seeds import stream
from prelingual.datasets_scripts.tables import TABLE_SUFFIXES, MissingColumn, Table, read_table, suffix_of
from prelingual.digests import digest
from prelingual.errors import InputError, require, unknown

FILE_STEMS = {"train": ("train",), "validation": ("dev", "validation"), "test": ("test",)}


@dataclass(frozen=True, eq=False)
class Examples:
    texts: list[tuple[str, ...]]
    labels: np.ndarray
    """NaN in a test split whose answers are hidden."""

    def __len__(self) -> int:
        return len(self.texts)

    def all_texts(self) -> Iterator[str]:
        return (text for row in self.texts for text in row)

    def describe(self) -> dict[str, Any]:
        return {"rows": len(self), "digest": digest([self.texts, self.labels.tolist()])}

    def take(self, indices: np.ndarray) -> "Examples":
        return Examples([self.texts[index] for index in indices], self.labels[indices])

    def hold_out(self, share: float) -> tuple["Examples", "Examples"]:
        """The rows left to train on, and those held out: the same for every arm and seed."""
        count = round(share * len(self))
        require(2 <= count < len(self), f"A share of {share} of {len(self)} training rows cannot be held out to score.")
        order = stream(0, "holdout").permutation(len(self))
        return self.take(np.sort(order[count:])), self.take(np.sort(order[:count]))


@dataclass(frozen=True, kw_only=True)
class Task(ABC):
    name: ClassVar[str]
    summary: ClassVar[str]
    source: ClassVar[str]
    folder: ClassVar[str]
    """What the task's own folder is called inside `--data`."""
    rows: ClassVar[dict[str, int]]
    """The size of each complete split."""
    typical_tokens: ClassVar[int]
    """In a row, for estimates of time."""
    label_range: ClassVar[tuple[float, float]]
    metrics: ClassVar[tuple[str, ...]] = ("spearmanr", "pearson")
    """The first is the one that is reported, and that chooses learning rates."""
    text_columns: ClassVar[tuple[str, ...]] = ("sentence1", "sentence2")
    label_column: ClassVar[tuple[str, ...]] = ("label", "score")
    symbolic: ClassVar[bool] = False
    """Whether the texts are integers in order of frequency, not words."""
    longest_row: ClassVar[int] = 0
    """Of a symbolic task, whose rows may not be cut, with the special tokens."""

    def load(self, split: str, data: Path | None = None) -> Examples:
        if split not in self.rows:
            raise unknown(f"split of {self.name}", split, self.rows)
        if data is None:
            return self.fetch(split)
        columns = [(column,) for column in self.text_columns]
        files = self._files(split, data)
        try:
            table = [row for file in files for row in read_table(file, [*columns, self.label_column])]
        except MissingColumn:
            if split != "test":
                raise
            table = [(place, [*cells, -1]) for file in files for place, cells in read_table(file, columns)]
        return self.examples(iter(table), split, files[0])

    @abstractmethod
    def fetch(self, split: str) -> Examples:
        """The split when the user brings no files."""

    def examples(self, table: Table, split: str, source: object) -> Examples:
        """Check rows whose last cell is the label."""
        rows = list(table)
        require(rows, f"{source} has no rows.")
        for place, cells in rows:
            for column, text in zip(self.text_columns, cells, strict=False):
                require(isinstance(text, str) and text.strip(), f"{place}: {column} holds no text.")
        texts = [tuple(text.strip() for text in cells[:-1]) for _, cells in rows]
        if split == "test" and all(cells[-1] == -1 for _, cells in rows):  # how the Hub hides answers
            return Examples(texts, np.full(len(texts), np.nan))
        return Examples(texts, np.array([self._label(place, cells[-1]) for place, cells in rows]))

    def _label(self, place: str, cell: Any) -> float:
        try:
            # Labels are far below 1,000, so a comma can only be a decimal one.
            label = float(str(cell).replace(",", "."))
        except ValueError:
            raise InputError(f"{place}: the label {cell!r} is not a number.") from None
        low, high = self.label_range
        require(low <= label <= high, f"{place}: the label {cell!r} is not a number from {low:g} to {high:g}.")
        return round(label, 6)  # the Hub stores float32, and must give the same labels as the files

    def _files(self, split: str, data: Path) -> list[Path]:
        require(data.exists(), f"--data {data} does not exist.")
        if data.is_file():
            return [data]
        pattern = re.compile(rf"({'|'.join(FILE_STEMS[split])})(-\d+-of-\d+)?\.\w+(\.gz)?", re.IGNORECASE)
        for folder in (data / "glue" / self.folder, data / self.folder, data / self.name, data / "default", data):
            files = [file for file in sorted(folder.glob("*")) if pattern.fullmatch(file.name)]
            if files := [file for file in files if suffix_of(file) in TABLE_SUFFIXES]:
                require(
                    len(files) == 1 or all("-of-" in file.name for file in files),
                    f"{folder} has more than one {split} file: {', '.join(file.name for file in files)}. Keep one.",
                )
                return files
        raise InputError(
            f"No {FILE_STEMS[split][0]}.tsv for {self.name} in {data}, nor in its {self.folder} or glue/{self.folder}."
        )
