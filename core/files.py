"""Writing so that a crash leaves the old content or the new, never a part."""

import json
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from prelingual.errors import InputError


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
