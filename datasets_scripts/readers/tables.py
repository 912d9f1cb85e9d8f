"""Reading tables: CSV, TSV, JSON, JSON Lines and Parquet files, and the Arrow tables of Hub datasets.

Columns are found by name, ignoring letter case, spaces, hyphens and underscores.
"""

import csv
import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

lazy import pyarrow as pa
lazy import pyarrow.parquet as pq

from prelingual.errors import InputError, first_line, require, suggestion
from prelingual.files import open_text

TABLE_SUFFIXES = (".tsv", ".csv", ".jsonl", ".json", ".parquet")
JSON_ROWS_FOR_HEADER = 1000
LINES_ABOVE_HEADER = 20
MAX_CELL = 10_000_000
SPREADSHEET_CELL = re.compile(r'[^"]*|"(?:[^"]|"")*"')

type TableRowIterator = Iterator[tuple[str, list[Any]]]
"""Yields each row's location (the file and line, for error messages) and its cells in the requested columns."""


@dataclass(frozen=True)
class Columns:
    """The columns to read from a table. Each column is given as the list of names that it may have."""

    needed: Sequence[Sequence[str]]
    optional: Sequence[Sequence[str]] = ()
    """Columns that may be missing. Their cells come after the needed ones, and are None if the column is missing."""
    default_header: Sequence[str] = ()
    """The column names to assume if the file has no header line."""
    keep_quotes: bool = False
    """Whether quotes in a TSV file are always part of the text, even where they look like a spreadsheet's quoting."""

    @classmethod
    def named(cls, *names: str) -> Columns:
        """Request columns that have one possible name each."""
        return cls([(name,) for name in names])

    @property
    def keys(self) -> set[str]:
        return {column_key(name) for names in (*self.needed, *self.optional) for name in names}

    def find(self, source: object, header: Sequence[str]) -> list[int | None]:
        """Return each column's position in `header`, or None for a missing optional one. Errors name `source`."""
        keys = [column_key(name) for name in header]
        found: list[int | None] = []
        for names in (*self.needed, *self.optional):
            key = next((key for key in map(column_key, names) if key in keys), None)
            if key is None and len(found) < len(self.needed):
                others = [name for name in header if column_key(name) not in self.keys]
                raise InputError(
                    f"{source} has no column {' or '.join(map(repr, names))}.{suggestion(names[0], others)} "
                    f"Its columns: {', '.join(header)[:300]}."
                )
            require(key is None or keys.count(key) == 1, f"{source} has more than one column named {names[0]!r}.")
            found.append(None if key is None else keys.index(key))
        return found


def read_table(path: Path, columns: Columns) -> TableRowIterator:
    """Read the requested columns of a file. Its suffix decides the format."""
    if suffix_of(path) == ".parquet":
        with _parquet(path) as file:
            yield from read_arrow(
                path, file.schema_arrow, lambda names: file.iter_batches(4096, columns=names), columns
            )
    elif suffix_of(path) in (".jsonl", ".json"):
        for location, row in _json_rows(path):
            yield location, pick_cells(list(row.values()), columns.find(location, list(row)))
    else:
        yield from _read_delimited(path, columns)


def column_names(path: Path, likely: Columns) -> list[str]:
    """Return a file's column names. `likely` helps to find the header line of a CSV or TSV file."""
    if suffix_of(path) == ".parquet":
        with _parquet(path) as file:
            return file.schema_arrow.names
    if suffix_of(path) in (".jsonl", ".json"):
        return list(dict.fromkeys(name for _, row in islice(_json_rows(path), JSON_ROWS_FOR_HEADER) for name in row))
    return _find_header(path, likely).names


def suffix_of(path: Path) -> str:
    """Return the file's suffix in lower case, ignoring a final .gz."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def read_arrow(
    source: object, schema: Any, batches: Callable[[list[str]], Iterable[Any]], columns: Columns
) -> TableRowIterator:
    """Read the requested columns of a Parquet file or a Hub dataset. `batches` loads the columns that it is given.

    A `ClassLabel` column is returned as class names, because datasets number the same classes in different orders.
    """
    names = pick_cells(schema.names, columns.find(source, schema.names))
    features = json.loads((schema.metadata or {}).get(b"huggingface", "{}")).get("info", {}).get("features", {})
    classes = {
        name: {-1: None, **dict(enumerate(features[name]["names"]))}
        for name in names
        if "names" in features.get(name, {})
    }
    rows = (row for batch in batches(sorted({*filter(None, names)})) for row in batch.to_pylist())
    for number, row in enumerate(rows, 1):
        row |= {name: known.get(row[name], row[name]) for name, known in classes.items()}
        yield f"{source}, row {number}", [row.get(name) for name in names]


def pick_cells(cells: Sequence[Any], positions: Sequence[int | None]) -> list[Any]:
    return [None if position is None else cells[position] for position in positions]


@lru_cache(1024)  # JSON Lines names its columns again in every row
def column_key(name: str) -> str:
    """Normalise a column name for comparison."""
    return re.sub(r"[\s_-]", "", name).casefold()


def parse_json(location: object, text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{location}: not valid JSON ({error}).") from None


@contextmanager
def _parquet(path: Path) -> Iterator[Any]:
    try:
        yield pq.ParquetFile(path)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"Cannot read {path}: {first_line(error)}") from None


def _json_rows(path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    """Read a JSON Lines file, or a JSON file that holds one list of objects."""
    with open_text(path) as file:
        is_list = file.read(100).lstrip().startswith("[")
        file.seek(0)
        rows: Iterator[tuple[int, Any]] = enumerate(parse_json(path, file.read()) if is_list else file, 1)
        for number, row in rows:
            location = f"{path}, {'row' if is_list else 'line'} {number}"
            if is_list or row.strip():
                row = row if is_list else parse_json(location, row)
                require(isinstance(row, dict), f"{location}: each row must be a JSON object.")
                yield location, row


class Header(NamedTuple):
    """The header of a CSV or TSV file."""

    lines: int
    """The number of lines before the first row of data."""
    separator: str
    names: list[str]


def _read_delimited(path: Path, columns: Columns) -> TableRowIterator:
    """Read the requested columns of a CSV or TSV file."""
    header = _find_header(path, columns)
    positions = columns.find(path, header.names)
    width = len(header.names)
    last = max(position or 0 for position in positions)
    names = pick_cells(header.names, positions)
    quoted = header.separator != "\t" or (not columns.keep_quotes and _has_spreadsheet_quotes(path, header))
    for line, cells in _delimited_rows(path, header, quoted):
        fits = len(cells) > last and not any(cell.strip() for cell in cells[width:])
        require(fits, f"{path}, line {line}: the row has {len(cells)} cells, but the header has {width}.")
        require(
            len(names) == 1 or pick_cells(cells, positions) != names,
            f"{path}, line {line}: the header is repeated here.",
        )
        yield f"{path}, line {line}", pick_cells(cells, positions)


def _find_header(path: Path, columns: Columns) -> Header:
    """Find the line and separator that give the most of the requested names. This skips a title above the header."""
    csv.field_size_limit(MAX_CELL)
    wanted = columns.keys
    separators = ",\t;|" if ".csv" in path.name.lower() else "\t,;|"  # the first wins if there is only one column
    with open_text(path) as file:
        candidates = [
            Header(number, separator, next(csv.reader([line[:MAX_CELL]], delimiter=separator)))
            for number, line in enumerate(islice(file, LINES_ABOVE_HEADER + 1), 1)
            for separator in separators
            if line.strip()
        ]
    require(candidates, f"{path} is empty.")

    def matches(header: Header) -> int:
        return len(wanted & set(map(column_key, header.names)))

    best = max(candidates, key=lambda header: (matches(header), -header.lines, len(header.names)))
    if columns.default_header and not matches(best):
        first = next((row for row in candidates if len(row.names) == len(columns.default_header)), best)
        return Header(0, first.separator, list(columns.default_header))
    return best


def _delimited_rows(path: Path, header: Header, quoted: bool) -> Iterator[tuple[int, list[str]]]:
    """Yield the cells of each non-empty row, with the number of the line that the row starts on."""
    with open_text(path) as file:
        lines = islice(file, header.lines, None)
        reader = csv.reader(lines, delimiter=header.separator, quotechar='"' if quoted else None, strict=True)
        line = header.lines + 1
        try:
            for cells in reader:
                if any(cell.strip() for cell in cells):
                    yield line, cells
                line = header.lines + 1 + reader.line_num
        except csv.Error as error:
            raise InputError(f"{path}, line {line}: cannot split the row into cells ({error}).") from None


def _has_spreadsheet_quotes(path: Path, header: Header) -> bool:
    """Whether a TSV file quotes its cells as a spreadsheet does.

    A spreadsheet wraps each cell that contains a quote in quotes. GLUE's files use no quoting, so their quotes are part
    of the text.
    """
    with open_text(path) as file:
        quoted = (line.rstrip("\n") for line in islice(file, header.lines, None) if '"' in line)
        if all(SPREADSHEET_CELL.fullmatch(cell) for line in quoted for cell in line.split("\t")):
            return True
    # A quoted cell may also hold a tab or a line break. Then the rows match the header only if quotes are parsed.
    return not _has_even_rows(path, header, quoted=False) and _has_even_rows(path, header, quoted=True)


def _has_even_rows(path: Path, header: Header, quoted: bool) -> bool:
    """Whether every row has as many cells as the header."""
    try:
        return all(len(cells) == len(header.names) for _, cells in _delimited_rows(path, header, quoted))
    except InputError:
        return False
