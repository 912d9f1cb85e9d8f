"""Finding columns by name, whatever their letter case and spacing."""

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

TableReader = Iterator[tuple[str, list[Any]]]
"""Each row's place, for messages, and its cells in the columns wanted."""


@dataclass(frozen=True)
class Columns:
    """For each column wanted, the names that it may have."""

    needed: Sequence[Sequence[str]]
    optional: Sequence[Sequence[str]] = ()
    """Their cells follow the others, and are None where the column is missing."""
    headless: Sequence[str] = ()
    """The header of a file that has none."""
    keep_quotes: bool = False
    """Whether quotes between tabs are text even where they look like a spreadsheet's."""

    @classmethod
    def named(cls, *names: str) -> Columns:
        return cls([(name,) for name in names])

    @property
    def keys(self) -> set[str]:
        return {key_of(name) for names in (*self.needed, *self.optional) for name in names}

    def find(self, source: object, header: Sequence[str]) -> list[int | None]:
        """Where each column stands."""
        keys = [key_of(name) for name in header]
        found: list[int | None] = []
        for names in (*self.needed, *self.optional):
            key = next((key for key in map(key_of, names) if key in keys), None)
            if key is None and len(found) < len(self.needed):
                others = [name for name in header if key_of(name) not in self.keys]
                raise InputError(
                    f"{source} has no column {' or '.join(map(repr, names))}.{suggestion(names[0], others)} "
                    f"Its columns: {', '.join(header)[:300]}."
                )
            require(key is None or keys.count(key) == 1, f"{source} has more than one column named {names[0]!r}.")
            found.append(None if key is None else keys.index(key))
        return found


def pick(cells: Sequence[Any], places: Sequence[int | None]) -> list[Any]:
    return [None if place is None else cells[place] for place in places]


@lru_cache(1024)  # JSON Lines names its columns again in every row
def key_of(name: str) -> str:
    return re.sub(r"[\s_-]", "", name).casefold()


TABLE_SUFFIXES = (".tsv", ".csv", ".jsonl", ".json", ".parquet")
JSON_ROWS_FOR_HEADER = 1000


def read_table(path: Path, columns: Columns) -> TableReader:
    if suffix_of(path) == ".parquet":
        with _parquet(path) as file:
            yield from read_arrow(
                path, file.schema_arrow, lambda names: file.iter_batches(4096, columns=names), columns
            )
    elif suffix_of(path) in (".jsonl", ".json"):
        for place, row in _json_rows(path):
            yield place, pick(list(row.values()), columns.find(place, list(row)))
    else:
        yield from read_separated(path, columns)


def column_names(path: Path, likely: Columns) -> list[str]:
    if suffix_of(path) == ".parquet":
        with _parquet(path) as file:
            return file.schema_arrow.names
    if suffix_of(path) in (".jsonl", ".json"):
        return list({name: None for _, row in islice(_json_rows(path), JSON_ROWS_FOR_HEADER) for name in row})
    return find_header(path, likely).names


def suffix_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def read_arrow(
    source: object, schema: Any, batches: Callable[[list[str]], Iterable[Any]], columns: Columns
) -> TableReader:
    """Parquet, or a Hub dataset. A class that `datasets` stored by number comes back by name, since orders differ."""
    names = pick(schema.names, columns.find(source, schema.names))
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


@contextmanager
def _parquet(path: Path) -> Iterator[Any]:
    try:
        yield pq.ParquetFile(path)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"Cannot read {path}: {first_line(error)}") from None


def _json_rows(path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    """An object to a line, or one list of them."""
    with open_text(path) as file:
        is_list = file.read(100).lstrip().startswith("[")
        file.seek(0)
        rows: Iterator[tuple[int, Any]] = enumerate(parse_json(path, file.read()) if is_list else file, 1)
        for number, row in rows:
            place = f"{path}, {'row' if is_list else 'line'} {number}"
            if is_list or row.strip():
                row = row if is_list else parse_json(place, row)
                require(isinstance(row, dict), f"{place}: each row must be a JSON object.")
                yield place, row


def parse_json(place: object, text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{place}: not valid JSON ({error}).") from None


LINES_ABOVE_HEADER = 20
MAX_CELL = 10_000_000
SPREADSHEET_CELL = re.compile(r'[^"]*|"(?:[^"]|"")*"')


class Header(NamedTuple):
    lines: int
    """Up to the first row."""
    separator: str
    names: list[str]


def read_separated(path: Path, columns: Columns) -> TableReader:
    header = find_header(path, columns)
    places, width = columns.find(path, header.names), len(header.names)
    last, names = max(place or 0 for place in places), pick(header.names, places)
    quoted = header.separator != "\t" or (not columns.keep_quotes and _has_spreadsheet_quotes(path, header))
    for line, cells in _rows(path, header, quoted):
        fits = len(cells) > last and not any(cell.strip() for cell in cells[width:])
        require(fits, f"{path}, line {line}: the row has {len(cells)} cells, but the header has {width}.")
        require(len(names) == 1 or pick(cells, places) != names, f"{path}, line {line}: the header stands here again.")
        yield f"{path}, line {line}", pick(cells, places)


def find_header(path: Path, columns: Columns) -> Header:
    """The line and separator that give most of the wanted names, so that a title above it is passed over."""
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
        return len(wanted & set(map(key_of, header.names)))

    best = max(candidates, key=lambda header: (matches(header), -header.lines, len(header.names)))
    if columns.headless and not matches(best):
        first = next((row for row in candidates if len(row.names) == len(columns.headless)), best)
        return Header(0, first.separator, list(columns.headless))
    return best


def _rows(path: Path, header: Header, quoted: bool) -> Iterator[tuple[int, list[str]]]:
    """The rows that are not empty, each with the line that it starts on."""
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
    """GLUE's tabs need no quoting, so its quotes are text. A spreadsheet wraps each cell that holds one."""
    with open_text(path) as file:
        quoted = (line.rstrip("\n") for line in islice(file, header.lines, None) if '"' in line)
        if all(SPREADSHEET_CELL.fullmatch(cell) for line in quoted for cell in line.split("\t")):
            return True
    # A wrapped cell may also hold a tab or a line break. Then only its quotes make the rows whole.
    return not _is_whole(path, header, quoted=False) and _is_whole(path, header, quoted=True)


def _is_whole(path: Path, header: Header, quoted: bool) -> bool:
    try:
        return all(len(cells) == len(header.names) for _, cells in _rows(path, header, quoted))
    except InputError:
        return False
