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

OTHER_DEV_NAMES = ("eval", "evaluation", "devel", "development", "holdout", "heldout")
DEV_WORD = f"(dev|val|valid|validation|validate|held.out|hold.out|{'|'.join(OTHER_DEV_NAMES)})[-_ ]?(set|data|split)?"
DEV_FILE = re.compile(rf"{DEV_WORD}\.\w+(\.gz)?", re.IGNORECASE)
MAY_BE_DEV = re.compile(rf"(?<![a-z]){DEV_WORD}(?![a-z])", re.IGNORECASE)
NOT_DATA = re.compile(r"\.|~\$|readme|licen[cs]e", re.IGNORECASE)
"""Matches the start of the name of a hidden file, a spreadsheet's lock file, or a dataset's description."""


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
    name: str
    all_names: Sequence[str]
    """The names of all the dataset's splits."""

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


def find_dev_file(folders: Sequence[Path]) -> SplitFiles | None:
    """Find a dev file with a less usual name, such as eval.tsv, dev_set.csv or dev.txt.

    Anything else whose name suggests a dev set is refused, so that training rows are not scored in its place.
    """
    candidates = [path for path in list_data(folders) if _may_be_dev(path)]
    files = [
        path for path in candidates if DEV_FILE.fullmatch(path.name) and suffix_of(path) in (*TABLE_SUFFIXES, ".txt")
    ]
    if len(files) == 1:
        return SplitFiles(files)
    require(
        not candidates,
        f"The dev set may be in {' or '.join(map(str, candidates))}. If it is, save it beside the training file as "
        f"dev, with one of the suffixes {', '.join(TABLE_SUFFIXES)}. If not, move that out of the folder.",
    )
    return None


def list_data(folders: Sequence[Path]) -> list[Path]:
    """List the files and subfolders of these folders that may hold data."""
    return sorted({path for folder in folders for path in folder.glob("*") if not NOT_DATA.match(path.name)})


def unused_beside(sources: Sequence[SplitSource], folders: Sequence[Path]) -> list[str]:
    """Name what `sources` leave unread: the other splits of their Hub dataset, or the other files in `folders`."""
    if on_hub := [source for source in sources if isinstance(source, HubSplit)]:
        return sorted(set(on_hub[0].all_names) - {source.name for source in on_hub})
    files = [path for source in sources if isinstance(source, SplitFiles) for path in source.paths]
    used = {part for path in files for part in (path, *path.parents)}
    return [path.name for path in list_data(folders) if path not in used]


def find_on_hub(source: HubDataset, stems: Sequence[str], advice: str = "") -> HubSplit | None:
    """Load a Hub dataset, and return the first of the splits named in `stems` that it has."""
    splits = source.open(advice=advice)
    found = (HubSplit(f"{source}, {stem}", splits[stem], stem, list(splits)) for stem in stems if stem in splits)
    return next(found, None)


def _may_be_dev(path: Path) -> bool:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", path.name)  # reviewsDev.csv has the word "dev"
    return bool(MAY_BE_DEV.search(words)) and "train" not in words.lower() and path.suffix not in (".py", ".sh")
