"""Reading files, and writing them atomically, so that a crash leaves either the old content or the new."""

import csv
import gzip
import json
import os
import re
import shutil
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from prelingual.errors import InputError, first_line

UNREAD_WORKBOOKS = (".xls", ".xlsb", ".ods", ".numbers")
UNREAD_ARCHIVES = (".zip", ".bz2", ".xz", ".zst", ".7z", ".rar")


@contextmanager
def scratch(path: Path) -> Iterator[Path]:
    """Yield a hidden temporary path beside `path`, and delete whatever is there before and after use.

    The name is fixed, so the caller must hold the folder's lock.
    """
    partial = path.with_name(f".{path.name}.partial")
    remove(partial)
    try:
        yield partial
    finally:
        remove(partial)


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a temporary path. The file or folder written there is flushed to disk and then renamed to `path`."""
    with scratch(path) as partial:
        yield partial
        for written in [*partial.rglob("*"), partial]:
            sync(written)
        if path.is_dir():
            remove(path)
        partial.replace(path)
        sync(path.parent)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as partial:
        partial.write_text(text, encoding="utf-8")


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=2, allow_nan=False) + "\n")


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with atomic(path) as partial, partial.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(header)
        writer.writerows([escape_formula(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)


def escape_formula(text: str) -> str:
    """Put an apostrophe before a CSV cell that a spreadsheet would otherwise run as a formula."""
    is_formula = text.lstrip().startswith(("=", "+", "-", "@")) and not re.fullmatch(r"-[\d.]+", text)
    return f"'{text}" if is_formula else text


@contextmanager
def open_text(path: Path) -> Iterator[IO[str]]:
    """Open a UTF-8 text file, which may be gzipped. A failure to read or decode it becomes an `InputError`."""
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig") as file:
            yield file
    except UnicodeDecodeError:
        if path.suffix.lower() in UNREAD_WORKBOOKS:
            raise InputError(f"{path} is a kind of workbook that cannot be read. Save it as .xlsx or CSV.") from None
        if path.suffix.lower() in UNREAD_ARCHIVES:
            raise InputError(f"{path} is compressed, and only .gz files can be read. Unpack it first.") from None
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"Cannot read {path}: {first_line(error)}") from None


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}.") from None


def remove(path: Path) -> None:
    """Delete a file, link or folder, if it exists."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def slug(text: str) -> str:
    """Turn the user's text into a short name that is safe for a file."""
    return re.sub(r"[^A-Za-z0-9]+", "-", text).strip("-")[:48] or "x"


def sync(path: Path) -> None:
    """Flush a file or folder to disk."""
    if os.name != "posix":  # Windows cannot flush a folder, or a file that is open only for reading
        return
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
