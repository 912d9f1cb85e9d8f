"""Finding columns by name, whatever their letter case and spacing."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from prelingual.errors import InputError, require, suggestion

Table = Iterator[tuple[str, list[Any]]]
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
