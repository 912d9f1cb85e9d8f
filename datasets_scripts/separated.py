"""CSV and TSV, as GLUE wrote them and as spreadsheets do."""

import csv
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from prelingual.datasets_scripts.columns import Columns, Table, key_of, pick
from prelingual.errors import InputError, require
from prelingual.files import open_text

LINES_ABOVE_HEADER = 20
MAX_CELL = 10_000_000
SPREADSHEET_CELL = re.compile(r'[^"]*|"(?:[^"]|"")*"')


class Header(NamedTuple):
    lines: int
    """Up to the first row."""
    separator: str
    names: list[str]


def read_separated(path: Path, columns: Columns) -> Table:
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
