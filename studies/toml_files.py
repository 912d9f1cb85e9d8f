"""Reading the user's TOML, so that a wrong key or type is named before any work."""

import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from prelingual.datasets_scripts.names import parse_name
from prelingual.errors import InputError, unknown
from prelingual.files import open_text
from prelingual.runs import Json
from prelingual.typed import require_type


def read_toml(path: Path) -> Json:
    with open_text(path) as file:
        try:
            return tomllib.loads(file.read())
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise InputError(f"{path} is not valid TOML: {error}.") from None


def check_table(table: Json, types: Mapping[str, Any]) -> None:
    for key, value in table.items():
        if key not in types:
            raise unknown("key", key, types)
        require_type(key, value, types[key])


@contextmanager
def within(place: object) -> Iterator[None]:
    """Say where in the file an error lies."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def beside(name: str, home: Path) -> str:
    """A path in a study file starts from the file's folder. What is not there may be a Hub id."""
    return str(home.absolute() / name) if Path(parse_name(str(home / name)).base).exists() else name
