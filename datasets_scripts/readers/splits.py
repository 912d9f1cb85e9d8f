"""Where one split of a task lies: in the user's files, or on the Hub."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from prelingual.datasets_scripts.readers.hub import HubDataset
from prelingual.datasets_scripts.readers.tables import (
    TABLE_SUFFIXES,
    Columns,
    TableReader,
    column_names,
    read_arrow,
    read_table,
    suffix_of,
)
from prelingual.errors import require


@dataclass(frozen=True)
class SplitFiles:
    paths: Sequence[Path]

    def __str__(self) -> str:
        return str(self.paths[0])

    def header(self, likely: Columns) -> list[str]:
        return column_names(self.paths[0], likely)

    def read(self, columns: Columns) -> TableReader:
        return (row for path in self.paths for row in read_table(path, columns))


@dataclass(frozen=True)
class HubSplit:
    title: str
    dataset: Any

    def __str__(self) -> str:
        return self.title

    def header(self, likely: Columns) -> list[str]:
        return self.dataset.column_names

    def read(self, columns: Columns) -> TableReader:
        table = self.dataset.data.table
        return read_arrow(
            self, self.dataset.features.arrow_schema, lambda names: table.select(names).to_batches(4096), columns
        )


SplitSource = SplitFiles | HubSplit


def spellings(split: str) -> list[str]:
    """What a split's file may be called. GLUE's dev set is `validation`."""
    return list({split.replace("validation", name): None for name in ("dev", "validation", "valid", "val")})


def find_files(folders: Sequence[Path], stems: Sequence[str], loose: bool = False) -> SplitFiles | None:
    """From the first folder that has the split. With `loose`, its name may have other words, as in basic_train."""
    stem = f"({'|'.join(map(re.escape, stems))})"
    name = rf"([^.]*[-_])?{stem}([-_][^.]*)?" if loose else rf"{stem}(-\d+-of-\d+)?"
    pattern = re.compile(rf"{name}\.\w+(\.gz)?", re.IGNORECASE)
    for folder in folders:
        files = [file for file in sorted(folder.glob("*")) if pattern.fullmatch(file.name)]
        if files := [file for file in files if suffix_of(file) in TABLE_SUFFIXES]:
            require(
                len(files) == 1 or all("-of-" in file.name for file in files),
                f"{folder} has more than one {stems[0]} file: {', '.join(file.name for file in files)}. Keep one.",
            )
            return SplitFiles(files)
    return None


def find_on_hub(source: HubDataset, stems: Sequence[str], advice: str = "") -> HubSplit | None:
    splits = source.open(advice=advice)
    return next((HubSplit(f"{source}, {stem}", splits[stem]) for stem in stems if stem in splits), None)
