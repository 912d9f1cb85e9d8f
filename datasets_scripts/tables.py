"""The one reader of the user's tables. It never drops or merges a row in silence."""

import csv
import gzip
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import IO, Any

from prelingual.errors import InputError, first_line, require, suggestion

TABLE_SUFFIXES = (".tsv", ".csv", ".jsonl", ".json", ".parquet")
LINES_ABOVE_HEADER = 20
MAX_CELL = 10_000_000
SPREADSHEET_CELL = re.compile(r'[^"]*|"(?:[^"]|"")*"')

Columns = Sequence[Sequence[str]]
"""For each column wanted, the names that it may have."""
Table = Iterator[tuple[str, list[Any]]]
"""Each row's place, for messages, and its cells in the columns wanted."""


class MissingColumn(InputError):
    pass


def read_table(path: Path, columns: Columns) -> Table:
    readers = {".parquet": _read_parquet, ".jsonl": _read_json_lines, ".json": _read_json_lines}
    return readers.get(suffix_of(path), _read_separated)(path, columns)


def suffix_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


@contextmanager
def open_text(path: Path) -> Iterator[IO[str]]:
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig") as file:
            yield file
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except (OSError, EOFError) as error:
        raise InputError(f"Cannot read {path}: {first_line(error)}") from None


def find_columns(source: object, header: Sequence[str], columns: Columns) -> list[int]:
    """Where each wanted column stands, whatever its letter case and spacing."""
    keys = [_key(name) for name in header]
    found = []
    for names in columns:
        key = next((key for key in map(_key, names) if key in keys), None)
        if key is None:
            others = [name for name in header if not any(_key(name) in map(_key, wanted) for wanted in columns)]
            raise MissingColumn(
                f"{source} has no column {' or '.join(map(repr, names))}.{suggestion(names[0], others)} "
                f"Its columns: {', '.join(header)[:300]}."
            )
        require(keys.count(key) == 1, f"{source} has {keys.count(key)} columns named {names[0]!r}.")
        found.append(keys.index(key))
    return found


def _key(name: str) -> str:
    return re.sub(r"[\s_-]", "", name).casefold()


def _read_separated(path: Path, columns: Columns) -> Table:
    csv.field_size_limit(MAX_CELL)
    above, separator, header = _find_header(path, columns)
    chosen = find_columns(path, header, columns)
    quote = None if separator == "\t" and not _has_spreadsheet_quotes(path, above) else '"'
    with open_text(path) as file:
        reader = csv.reader(islice(file, above + 1, None), delimiter=separator, quotechar=quote, strict=True)
        line = above + 2
        try:
            for cells in reader:
                place, line = f"{path}, line {line}", above + 2 + reader.line_num
                if any(cell.strip() for cell in cells):
                    fits = len(cells) > max(chosen) and not any(cell.strip() for cell in cells[len(header) :])
                    require(fits, f"{place}: the row has {len(cells)} cells, but the header has {len(header)}.")
                    yield place, [cells[index] for index in chosen]
        except csv.Error as error:
            raise InputError(f"{path}, line {line}: cannot split the row into cells ({error}).") from None


def _find_header(path: Path, columns: Columns) -> tuple[int, str, list[str]]:
    """The line and separator that give most of the wanted names, so that a title above it is passed over."""
    wanted = {_key(name) for names in columns for name in names}
    separators = ",\t;|" if suffix_of(path) == ".csv" else "\t,;|"  # the first wins if there is only one column
    with open_text(path) as file:
        candidates = [
            (number, separator, next(csv.reader([line[:MAX_CELL]], delimiter=separator)))
            for number, line in enumerate(islice(file, LINES_ABOVE_HEADER + 1))
            for separator in separators
            if line.strip()
        ]
    require(candidates, f"{path} is empty.")
    return max(candidates, key=lambda found: (len(wanted & set(map(_key, found[2]))), -found[0], len(found[2])))


def _has_spreadsheet_quotes(path: Path, above: int) -> bool:
    """GLUE's tabs need no quoting, so its quotes are text. A spreadsheet wraps each cell that holds one."""
    with open_text(path) as file:
        quoted = (line.rstrip("\n") for line in islice(file, above, None) if '"' in line)
        return all(SPREADSHEET_CELL.fullmatch(cell) for line in quoted for cell in line.split("\t"))


def _read_json_lines(path: Path, columns: Columns) -> Table:
    with open_text(path) as file:
        for number, line in enumerate(file, 1):
            if not line.strip():
                continue
            place = f"{path}, line {number}"
            try:
                row = json.loads(line)
            except (ValueError, RecursionError) as error:
                raise InputError(f"{place}: not valid JSON ({error}).") from None
            require(isinstance(row, dict), f"{place}: each line must be a JSON object.")
            cells = list(row.values())
            yield place, [cells[index] for index in find_columns(place, list(row), columns)]


def _read_parquet(path: Path, columns: Columns) -> Table:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        file = pq.ParquetFile(path)
        header = file.schema_arrow.names
        names = [header[index] for index in find_columns(path, header, columns)]
        rows = (row for batch in file.iter_batches(4096, columns=names) for row in batch.to_pylist())
        for number, row in enumerate(rows, 1):
            yield f"{path}, row {number}", [row[name] for name in names]
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"Cannot read {path}: {first_line(error)}") from None
