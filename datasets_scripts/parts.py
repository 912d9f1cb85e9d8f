"""The parts of a LANG: languages with `+` between them, each with the keys that any language takes."""

import os
import re
from math import inf
from pathlib import Path
from typing import NamedTuple

from prelingual.datasets_scripts.names import parse_name
from prelingual.errors import InputError, require, unknown

TEXT = "text:"
CONTROLS = ("shuffled", "unigram")
MAX_PARTS = 32


class Part(NamedTuple):
    language: str
    """Without the keys below."""
    weight: float = 1.0
    control: str | None = None

    def __str__(self) -> str:
        weight, control = f",weight={self.weight:f}".rstrip("0").rstrip("."), f",control={self.control}"
        return self.language + weight * (self.weight != 1) + control * bool(self.control)

    @property
    def is_text(self) -> bool:
        return self.language.startswith(TEXT)


def split_parts(text: str, home: Path = Path()) -> list[Part]:
    parts: list[Part] = []
    while True:
        require(len(parts) < MAX_PARTS, f"A mixture has at most {MAX_PARTS} parts.")
        text = text.strip()
        start = len(TEXT) * text.startswith(TEXT)
        # A path may itself hold a plus.
        ends = [len(text), *reversed([match.start() for match in re.finditer("[:,+]", text)])]
        path = next((end for end in ends if end > start and os.path.exists(home / text[start:end])), start)  # noqa: PTH110 (Path raises on a long name)
        more, plus, rest = text[path:].partition("+")
        require(text[:path] + more.strip(), "A language is missing beside a +.")
        parts.append(_part(text[:start], text[start:path] + more.rstrip()))
        if not plus:
            return parts
        text = rest


def join_parts(parts: list[Part]) -> str:
    return "+".join(map(str, parts))


def _part(prefix: str, text: str) -> Part:
    base, config, settings = parse_name(text)
    weight, control = settings.pop("weight", "1"), settings.pop("control", None)
    if control not in (None, *CONTROLS):
        raise unknown("control", str(control), CONTROLS)
    try:
        share = float(weight)
    except ValueError:
        raise InputError(f"weight must be a number, not {weight!r}.") from None
    require(1e-6 <= share < inf, f"weight must be at least 0.000001, not {weight}.")
    keys = "".join(f",{key}={value}" for key, value in settings.items())
    return Part(f"{prefix}{base}{f':{config}' if config else ''}{keys}", round(share, 6), control)
