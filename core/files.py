"""Reading files, and writing them so that a crash leaves the old content or the new, never a part."""

import csv
import gzip
import json
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from prelingual.errors import InputError, first_line


@contextmanager
def scratch(path: Path) -> Iterator[Path]:
    """A hidden name beside `path`, cleared before and after use. The caller holds the folder's lock."""
    partial = path.with_name(f".{path.name}.partial")
    remove(partial)
    try:
        yield partial
    finally:
        remove(partial)


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch name; the file or folder made there becomes `path` once it is on the disk."""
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
    """A spreadsheet would run a cell that starts like a formula."""
    runs = text.lstrip().startswith(("=", "+", "-", "@")) and not re.fullmatch(r"-[\d.]+", text)
    return f"'{text}" if runs else text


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


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path} is not valid JSON: {error}.") from None


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def slug(text: str) -> str:
    """The user's text as a short, harmless file name."""
    return re.sub(r"[^A-Za-z0-9]+", "-", text).strip("-")[:48] or "x"


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
