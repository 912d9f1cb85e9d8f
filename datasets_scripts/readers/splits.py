"""Finding one split of a task, in the user's files or on the Hub."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from prelingual.datasets_scripts.readers.hub import HubDataset
from prelingual.datasets_scripts.readers.tables import (
    TABLE_SUFFIXES,
    Columns,
    TableRowIterator,
    column_names,
    read_arrow,
    read_table,
    suffix_of,
)
from prelingual.errors import require


@dataclass(frozen=True)
class SplitFiles:
    """A split stored in one local file, or in several shards."""

    paths: Sequence[Path]

    def __str__(self) -> str:
        return str(self.paths[0])

    def header(self, likely: Columns) -> list[str]:
        """Return the column names. `likely` helps to find the header line of a CSV or TSV file."""
        return column_names(self.paths[0], likely)

    def read(self, columns: Columns) -> TableRowIterator:
        return (row for path in self.paths for row in read_table(path, columns))


@dataclass(frozen=True)
class HubSplit:
    """A split of a dataset that was loaded from the Hub."""

    title: str
    dataset: Any

    def __str__(self) -> str:
        return self.title

    def header(self, likely: Columns) -> list[str]:
        return self.dataset.column_names

    def read(self, columns: Columns) -> TableRowIterator:
        table = self.dataset.data.table
        return read_arrow(
            self, self.dataset.features.arrow_schema, lambda names: table.select(names).to_batches(4096), columns
        )


type SplitSource = SplitFiles | HubSplit


def split_aliases(split: str) -> list[str]:
    """Return the names that a split's file may have. For example, GLUE's `validation` split is in dev.tsv."""
    if "validation" not in split:
        return [split]
    return [split.replace("validation", name) for name in ("dev", "validation", "valid", "val")]


def find_files(folders: Sequence[Path], stems: Sequence[str], loose: bool = False) -> SplitFiles | None:
    """Find the split's files in the first folder that has any.

    `stems` are the accepted file names, without a suffix. With `loose`, a name may also have other words, as
    basic_train.tsv does.
    """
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
    """Load a Hub dataset, and return the first of the splits named in `stems` that it has."""
    splits = source.open(advice=advice)
    return next((HubSplit(f"{source}, {stem}", splits[stem]) for stem in stems if stem in splits), None)
