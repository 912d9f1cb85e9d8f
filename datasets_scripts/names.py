"""The one syntax for naming a language or a task: NAME[:CONFIG][,key=value...]."""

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
    # A path may itself hold a comma or a colon.
    folder = next((text[:end] for end in _ends(text) if Path(text[:end]).exists()), "")
    head, *pairs = text[len(folder) :].split(",")
    base, _, config = head.partition(":")
    settings = {key.strip(): value for key, _, value in (pair.partition("=") for pair in pairs)}
    return Name(folder + base.strip(), config.strip() or None, settings)


def _ends(text: str) -> list[int]:
    return [len(text), *reversed([match.start() for match in re.finditer("[:,]", text)])]
