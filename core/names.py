"""The one syntax for naming a language or a task: NAME[:CONFIG][,key=value...]."""

import os
import re
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from prelingual.errors import InputError, unknown


class Name(NamedTuple):
    base: str
    config: str | None
    settings: dict[str, str]

    def integers(self, keys: Collection[str]) -> dict[str, int]:
        values = {}
        for key, value in self.settings.items():
            if key not in keys:
                raise unknown(f"key of {self.base}", key, keys)
            try:
                values[key] = int(value)
            except ValueError:
                raise InputError(f"{key} must be a whole number, not {value!r}. Write it as {key}=N.") from None
        return values


def parse_name(text: str) -> Name:
    folder = leading_path(text)
    head, *pairs = text[len(folder) :].split(",")
    base, _, config = head.partition(":")
    settings = {key.strip(): value for key, _, value in (pair.partition("=") for pair in pairs)}
    return Name(folder + base.strip(), config.strip() or None, settings)


def leading_path(text: str, home: Path = Path()) -> str:
    """The longest start of a name that exists, since a path may itself hold a colon, a comma or a plus."""
    ends = [len(text), *reversed([match.start() for match in re.finditer("[:,+]", text)])]
    exists = os.path.exists  # Path's own raises on a name that is too long for a file
    return next((text[:end] for end in ends if exists(home / text[:end])), "")
