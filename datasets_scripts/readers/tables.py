"""Reading tables: CSV, TSV, JSON, JSON Lines, Parquet and Excel files, and the Arrow tables of Hub datasets.

Columns are found by name, ignoring letter case, spaces, hyphens and underscores.
"""

import csv
import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import islice, product
from pathlib import Path
from typing import Any

lazy import pyarrow as pa
lazy import pyarrow.parquet as pq

from prelingual.console import note
from prelingual.datasets_scripts.readers.headerless import could_be_data, find_label_column, starts_with_data
from prelingual.datasets_scripts.readers.workbooks import (
    FORMULA_ERRORS,
    WORKBOOK_SUFFIXES,
    NumberedRows,
    first_rows,
    sheet_rows,
)
from prelingual.errors import InputError, first_line, require, suggestion
from prelingual.files import open_text

JSON_SUFFIXES = (".jsonl", ".json", ".ndjson", ".jsonlines", ".ldjson")
TABLE_SUFFIXES = (".tsv", ".csv", *JSON_SUFFIXES, ".parquet", *WORKBOOK_SUFFIXES)
SAMPLE_ROWS = 1000
"""How many rows are read to learn a file's layout."""
LINES_ABOVE_HEADER = 20
MAX_CELL = 10_000_000
SPREADSHEET_CELL = re.compile(r'[^"]*|"(?:[^"]++|"")*+"')
SURROGATE = re.compile(r"[\ud800-\udfff]")
BYTE_ORDER_MARK = "\ufeff"
NAME_BY_NUMBER = "Add a header, or give the columns by number, as in --text-columns 2 --label-column 1."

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
    suffix = suffix_of(path)
    if suffix == ".parquet":
        with _parquet(path) as file:
            yield from read_arrow(
                path, file.schema_arrow, lambda names: file.iter_batches(4096, columns=names), columns
            )
    elif suffix in JSON_SUFFIXES:
        yield from _check_cells(_read_json(path, columns))
    else:
        yield from _check_cells(_read_grid(path, columns))


def column_names(path: Path, likely: Columns) -> list[str]:
    """Return a file's column names. `likely` helps to find the header of a CSV file, a TSV file or a workbook."""
    suffix = suffix_of(path)
    if suffix == ".parquet":
        with _parquet(path) as file:
            return file.schema_arrow.names
    if suffix in JSON_SUFFIXES:
        return list(dict.fromkeys(name for _, row in islice(_json_rows(path), SAMPLE_ROWS) for name in row))
    header = _find_header(path, likely)
    if not likely.keys & set(map(column_key, header.names)):
        shown = ", ".join(header.names)[:300]
        raise InputError(
            f"{path} has no column with a known name. Its first row: {shown}. If that is the header, choose from it "
            f"with --text-columns and --label-column. Or is the header missing? {NAME_BY_NUMBER}"
        )
    return header.names


def suffix_of(path: Path) -> str:
    """Return the file's suffix in lower case, ignoring a final .gz.

    JSON Lines is saved under many names, so a file with no table's suffix counts as .jsonl if it starts as one.
    """
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    return ".jsonl" if suffix not in TABLE_SUFFIXES and _starts_with_json_object(path) else suffix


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
    named = (row | {name: known.get(row[name], row[name]) for name, known in classes.items()} for row in rows)
    yield from _check_cells(
        (f"{source}, row {number}", [row.get(name) for name in names]) for number, row in enumerate(named, 1)
    )


def pick_cells(cells: Sequence[Any], positions: Sequence[int | None]) -> list[Any]:
    return [None if position is None else cells[position] for position in positions]


def column_key(name: str) -> str:
    """Normalise a column name for comparison."""
    return re.sub(r"[\s_\ufeff-]", "", name).casefold()


def parse_json(location: object, text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{location}: not valid JSON ({error}).") from None


def _check_cells(rows: TableRowIterator) -> TableRowIterator:
    """Refuse a cell that is too long, and replace half characters, which JSON can hold but UTF-8 cannot."""
    noted = False
    for location, cells in rows:
        for position, cell in enumerate(cells):
            if not isinstance(cell, str):
                continue
            if len(cell) > MAX_CELL:
                raise InputError(f"{location}: a cell has {len(cell):,} characters, and the limit is {MAX_CELL:,}.")
            if not cell.isascii() and SURROGATE.search(cell):
                cells[position] = SURROGATE.sub("?", cell)
                if not noted:
                    note(f"{location}: half of a character, such as a cut emoji, is read as '?', here and below.")
                noted = True
        yield location, cells


@contextmanager
def _parquet(path: Path) -> Iterator[Any]:
    try:
        yield pq.ParquetFile(path, page_checksum_verification=True)
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        raise InputError(f"Cannot read {path}: {first_line(error)}") from None


def _starts_with_json_object(path: Path) -> bool:
    if path.is_file():  # a pipe can be read only once
        with suppress(InputError), open_text(path) as file:
            return file.read(100).lstrip().startswith('{"') and bool(next(_json_rows(path)))
    return False


def _read_json(path: Path, columns: Columns) -> TableRowIterator:
    names: list[str] | None = None
    for location, row in _json_rows(path):
        if list(row) != names:
            names = list(row)
            positions = columns.find(location, names)
        yield location, pick_cells(list(row.values()), positions)


def _json_rows(path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    """Read a JSON Lines file, or a JSON file that holds one list of objects."""
    with open_text(path) as file:
        is_list = file.read(100).lstrip().startswith("[")
        file.seek(0)
        rows: Iterator[tuple[int, Any]] = enumerate(parse_json(path, file.read()) if is_list else file, 1)
        for number, row in rows:
            location = f"{path}, {'row' if is_list else 'line'} {number}"
            if is_list or row.strip():
                row = row if is_list else parse_json(location, row.removeprefix(BYTE_ORDER_MARK))
                require(isinstance(row, dict), f"{location}: each row must be a JSON object.")
                yield location, row


@dataclass(frozen=True)
class Header:
    """The header of a grid of cells, which is a CSV file, a TSV file or a sheet of a workbook."""

    lines: int
    """The number of lines before the first row of data. It is 0 if the file has no header."""
    names: list[str]
    separator: str = ""
    sheet: str | None = None
    remark: str = ""
    """What to tell the user about how the file is read."""


def _read_grid(path: Path, columns: Columns) -> TableRowIterator:
    """Read the requested columns of a CSV file, a TSV file or a workbook."""
    header = _find_header(path, columns)
    positions = columns.find(path, header.names)
    if header.remark:
        note(header.remark)
    keys = [column_key(name) for name in header.names]
    width = len(keys)
    # A header may end in a separator that the rows lack.
    named_width = 1 + max(position for position, key in enumerate(keys) if key or position in positions)
    prefix = f"{path}, line" if header.sheet is None else f"{path}, sheet {header.sheet!r}, row"
    repeats = []
    for line, cells in _grid_rows(path, header, columns):
        location = f"{prefix} {line}"
        if header.lines and _repeats_header(location, cells, keys, positions):
            repeats.append(line)
            continue
        if len(cells) < named_width or any(cell.strip() for cell in cells[width:]):
            expected = "the header" if header.lines else "the first row"
            raise InputError(f"{location}: the row has {len(cells)} cells, but {expected} has {width}.")
        chosen = pick_cells(cells, positions)
        if header.sheet is not None and (errors := FORMULA_ERRORS.intersection(chosen)):
            raise InputError(f"{location}: a cell holds the formula error {min(errors)}. Correct it or clear it.")
        yield location, chosen
    if repeats:
        others = f", and so were {len(repeats) - 1:,} more" if len(repeats) > 1 else ""
        note(f"{prefix} {repeats[0]}: the header is repeated here. This row was skipped{others}.")


def _repeats_header(location: str, cells: list[str], keys: list[str], positions: Sequence[int | None]) -> bool:
    """Whether a row is the header again, as when files are joined. In a single column it could be a text."""

    def key_of(cell: str) -> str:
        return column_key(cell[:200]).strip('"')  # quotes after a joined file's byte-order mark are not parsed

    wanted = {position: keys[position] for position in positions if position is not None}
    if min(wanted) >= len(cells) or key_of(cells[min(wanted)]) not in keys:
        return False
    if len(wanted) == 1:
        wanted = {position: key for position, key in enumerate(keys) if key}
    found = [key_of(cell) for cell in cells]
    if len(wanted) == 1 or not all(key in found for key in wanted.values()):
        return False
    same_order = all(found[position : position + 1] == [key] for position, key in wanted.items())
    require(same_order, f"{location}: the header is repeated here, with its columns in another order.")
    return True


def _find_header(path: Path, columns: Columns) -> Header:
    """Find the row that has the most of the requested names. This skips a title above the header."""
    wanted = columns.keys

    def matches(header: Header) -> int:
        keys = set(map(column_key, header.names))
        if not all(key.isdecimal() for key in keys if key):  # pandas names columns 0, 1, ...
            keys -= set(_column_numbers(header))  # in any other row, such a number is data
        return len(wanted & keys)

    candidates = _sheet_headers(path) if suffix_of(path) in WORKBOOK_SUFFIXES else _delimited_headers(path)
    require(candidates, f"{path} is empty.")
    best = max(candidates, key=lambda header: (matches(header), -header.lines, len(header.names)))
    if others := dict.fromkeys(repr(header.sheet) for header in candidates if header.sheet != best.sheet):
        require(
            all(matches(header) < matches(best) for header in candidates if header.sheet != best.sheet),
            f"{path} has several sheets that could hold the data: {best.sheet!r}, {', '.join(others)}. "
            "Save each as a file of its own, such as train.xlsx and dev.xlsx.",
        )
        return replace(best, remark=f"{path}: the sheet {best.sheet!r} is read, and not {', '.join(others)}.")
    if matches(best):
        return best
    if columns.default_header:
        first = next((row for row in candidates if len(row.names) == len(columns.default_header)), best)
        return replace(first, lines=0, names=list(columns.default_header))
    return _name_columns(path, candidates, columns) or best


def _name_columns(path: Path, candidates: list[Header], columns: Columns) -> Header | None:
    """Name the columns of a file that has no header. Return None if its first row may be a header after all."""

    def evenness(first: Header) -> tuple[int, bool]:
        """Count the lines that split as the first does. A comma loses ties, because texts and decimals have them."""
        widths = [len(row.names) for row in candidates if row.separator == first.separator]
        return widths.count(len(first.names)) if len(first.names) > 1 else 0, first.separator != ","

    first_by_separator = {row.separator: row for row in reversed(candidates)}
    first = max(first_by_separator.values(), key=evenness)
    numbers = _column_numbers(first if first.sheet is None else max(candidates, key=lambda row: len(row.names)))
    header = replace(first, lines=0, names=numbers)
    rows = []
    with suppress(InputError):  # a bad row is reported when the whole file is read
        for _, cells in islice(_grid_rows(path, header, columns), SAMPLE_ROWS):
            if len(cells) == len(numbers):
                rows.append([cell.strip() for cell in cells])
    by_number = columns.keys.intersection(numbers)
    if not (rows and (starts_with_data(rows) or (by_number and could_be_data(rows[0])))):
        return None
    names = list(numbers)
    label = find_label_column(rows)
    if label is None:
        require(by_number, f"{path}: the header is missing, and the columns are unclear. {NAME_BY_NUMBER}")
    else:
        requested = [aliases[0] for aliases in (*columns.needed, *columns.optional)]
        usual = ["text", "label"] if len(numbers) == 2 else ["text1", "text2", "label"]
        *names, label_name = requested if len(requested) == len(numbers) and not by_number else usual
        names.insert(label, label_name)
        names = [number if number in by_number else name for number, name in zip(numbers, names, strict=True)]
    return replace(header, names=names, remark=f"{path} has no header. Its columns are read as: {', '.join(names)}.")


def _column_numbers(header: Header) -> list[str]:
    return [str(number) for number in range(1, len(header.names) + 1)]


def _sheet_headers(path: Path) -> list[Header]:
    """Return the rows that could be a workbook's header."""
    sheets = first_rows(path, LINES_ABOVE_HEADER + 1)
    return [Header(number, cells, sheet=title) for title, rows in sheets.items() for number, cells in rows]


def _delimited_headers(path: Path) -> list[Header]:
    """Return the lines that could be the header of a CSV or TSV file, each split by every usual separator."""
    csv.field_size_limit(MAX_CELL)
    separators = ",\t;|" if ".csv" in path.name.lower() else "\t,;|"  # the first wins if there is only one column
    with open_text(path) as file:
        lines = [line[:MAX_CELL] for line in islice(file, LINES_ABOVE_HEADER + 1)]
    headers = []
    for start, separator in product(range(len(lines)), separators):
        if lines[start].strip():
            reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True)
            with suppress(csv.Error):  # a quoted cell may go on in the next lines, and grow too long
                names = next(reader)
                headers.append(Header(start + reader.line_num, names, separator))
    return headers


def _grid_rows(path: Path, header: Header, columns: Columns) -> NumberedRows:
    """Return the rows below the header."""
    if header.sheet is not None:
        # A sheet does not store the empty cells that end a row, and a note beside the table shifts no column.
        width = len(header.names)
        rows = sheet_rows(path, header.sheet)
        return ((number, (cells + [""] * width)[:width]) for number, cells in rows if number > header.lines)
    if header.separator == "\t":
        return _delimited_rows(path, header, quoted=not columns.keep_quotes and _has_spreadsheet_quotes(path, header))
    return _delimited_rows(path, header, skip_spaces=not _has_literal_quotes_after_spaces(path, header))


def _delimited_rows(path: Path, header: Header, quoted: bool = True, skip_spaces: bool = False) -> NumberedRows:
    """Yield the cells of each non-empty row, with the number of the line that the row starts on."""
    with open_text(path) as file:
        reader = csv.reader(
            islice(file, header.lines, None),
            delimiter=header.separator,
            quotechar='"' if quoted else None,
            skipinitialspace=skip_spaces,
            strict=True,
        )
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
    as_text, parsed = _delimited_rows(path, header, quoted=False), _delimited_rows(path, header)
    return not _are_even(as_text, header) and _are_even(parsed, header)


def _has_literal_quotes_after_spaces(path: Path, header: Header) -> bool:
    """Whether a quote after a separator and a space is part of the text, as in `good, "Wow" she said`."""
    as_text, parsed = (islice(_delimited_rows(path, header, skip_spaces=skip), SAMPLE_ROWS) for skip in (False, True))
    return not _are_even(parsed, header) and _are_even(as_text, header)


def _are_even(rows: NumberedRows, header: Header) -> bool:
    """Whether every row has as many cells as the header."""
    try:
        return all(len(cells) == len(header.names) for _, cells in rows)
    except InputError:
        return False
