"""The syntax for naming a language or a task, NAME[:CONFIG][,key=value...], and a model on the Hub."""

import os
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import NamedTuple

from prelingual.errors import InputError, unknown


class Name(NamedTuple):
    """A parsed name. In `dyck:K4,vocab_size=90`, the base is `dyck` and the config is `K4`."""

    base: str
    config: str | None
    settings: dict[str, str]

    def integers(self, keys: Collection[str]) -> dict[str, int]:
        """Return the settings as integers. Only the given keys are allowed."""
        values = {}
        for key, value in self.settings.items():
            if key not in keys:
                raise unknown(f"key of {self.base}", key, keys)
            try:
                values[key] = int(value)
            except ValueError:
                raise InputError(f"{key} must be a whole number, not {value!r}. Write it as {key}=N.") from None
        return values


class HubModel(NamedTuple):
    """A model on the Hub, named as ORG/NAME[/SUBFOLDER][@REVISION]."""

    repo: str
    subfolder: str = ""
    revision: str | None = None

    @classmethod
    def parse(cls, text: str) -> HubModel:
        path, _, revision = text.partition("@")
        parts = path.rstrip("/").split("/")
        return cls("/".join(parts[:2]), "/".join(parts[2:]), revision or None)

    @property
    def path(self) -> str:
        """The name without its revision."""
        return f"{self.repo}/{self.subfolder}" if self.subfolder else self.repo

    def __str__(self) -> str:
        return f"{self.path}@{self.revision}" if self.revision else self.path


def parse_name(text: str) -> Name:
    path = leading_path(text)
    head, *pairs = text[len(path) :].split(",")
    base, _, config = head.partition(":")
    settings = {key.strip(): value for key, _, value in (pair.partition("=") for pair in pairs)}
    return Name(path + base.strip(), config.strip() or None, settings)


def format_weight(weight: float) -> str:
    """Write the `weight=` of a part of a mixture, with at most six decimals and no trailing zeros."""
    return f"{weight:f}".rstrip("0").rstrip(".")


def format_value(value: object) -> str:
    """Write a value for `,key=value`. An exponent has no plus, which would start another part of a mixture."""
    if isinstance(value, bool):
        return str(value).lower()
    return str(value).replace("e+", "e") if isinstance(value, float) else str(value)


def leading_path(text: str, home: Path = Path()) -> str:
    """Return the longest prefix of a name that is an existing path under `home`, or "" if there is none.

    The prefix must not be split further, because a path may itself contain a colon, a comma or a plus.
    """
    ends = [len(text), *reversed([match.start() for match in re.finditer("[:,+]", text)])]
    exists = os.path.exists  # Path.exists raises on a name that is too long for a file
    return next((text[:end] for end in ends if exists(home / text[:end])), "")


def format_name(base: str, config: str | None, settings: Mapping[str, object]) -> str:
    """Write NAME[:CONFIG][,key=value...]. This is the inverse of `parse_name`."""
    head = f"{base}:{config}" if config else base
    return head + "".join(f",{key}={format_value(value)}" for key, value in settings.items())
