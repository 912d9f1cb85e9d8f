"""Reading the sheets of an Excel workbook as rows of text, like those of a CSV file."""

import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import Any
from zipfile import ZipFile

lazy from openpyxl import load_workbook
lazy from openpyxl.utils.escape import unescape

from prelingual.errors import InputError, first_line, require

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
FORMULA_ERRORS = {"#NULL!", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#N/A", "#SPILL!", "#CALC!"}
MAX_ROWS = 1_048_576  # Excel's own limit
# A workbook is a zip archive, so a small file can unpack to more than fits in memory.
MAX_COMPRESSION = 100
ALWAYS_ALLOWED_BYTES = 50_000_000

type NumberedRows = Iterator[tuple[int, list[str]]]
"""Yields the number and the cells of each row that is not empty."""


def first_rows(path: Path, count: int) -> dict[str, list[tuple[int, list[str]]]]:
    """Return the first `count` rows of each sheet that is neither hidden nor empty."""
    with _open_workbook(path) as workbook:
        visible = [sheet for sheet in workbook.worksheets if sheet.sheet_state == "visible"]
        return {sheet.title: rows for sheet in visible if (rows := list(islice(_rows(path, sheet), count)))}


def sheet_rows(path: Path, title: str) -> NumberedRows:
    with _open_workbook(path) as workbook:
        yield from _rows(path, workbook[title])


@contextmanager
def _open_workbook(path: Path) -> Iterator[Any]:
    """Open a workbook to be read row by row. A formula gives the value that was saved with it."""
    try:
        with path.open("rb") as file:
            _require_size(path, sum(member.file_size for member in ZipFile(file).infolist()))
            with warnings.catch_warnings(action="ignore"):  # about styles and other parts that hold no data
                workbook = load_workbook(file, read_only=True, data_only=True, keep_links=False)
            with closing(workbook):
                yield workbook
    except InputError:
        raise
    except Exception as error:  # openpyxl has no error class of its own for a damaged file
        raise InputError(
            f"Cannot read {path} as a workbook ({first_line(error)}). Save it again without a password, or as CSV."
        ) from None


def _rows(path: Path, sheet: Any) -> NumberedRows:
    sheet.reset_dimensions()  # some programs store a wrong size, which would cut rows off
    characters, limit = 0, _size_limit(path)
    for number, values in enumerate(sheet.iter_rows(values_only=True), 1):
        require(number <= MAX_ROWS, f"{path} has more than {MAX_ROWS:,} rows in a sheet.")
        cells = [_cell_text(value) for value in values]
        characters += sum(map(len, cells))  # many cells can refer to one stored text
        if characters > limit:
            _require_size(path, characters)
        while cells and not cells[-1].strip():
            cells.pop()
        if cells:
            yield number, cells


def _size_limit(path: Path) -> int:
    return max(ALWAYS_ALLOWED_BYTES, MAX_COMPRESSION * path.stat().st_size)


def _require_size(path: Path, unpacked: int) -> None:
    require(
        unpacked <= _size_limit(path), f"{path} unpacks to more than {MAX_COMPRESSION} times its size. Save it as CSV."
    )


def _cell_text(value: object) -> str:
    match value:
        case None:
            return ""
        case str():
            return unescape(value).replace("\r\n", "\n")
        case float():
            return f"{value:.15g}"  # Excel shows 15 digits, so 0.1 + 0.2 is 0.3
        case datetime():
            return str(value).removesuffix(" 00:00:00")
        case _:
            return str(value)
