"""Parse and write the LANG argument: one or more languages joined by `+`, each with an optional weight and control."""

from math import inf
from pathlib import Path
from typing import Literal, NamedTuple, get_args

from prelingual.errors import InputError, require, unknown
from prelingual.names import format_name, format_weight, leading_path, parse_name

TEXT = "text:"
"""The prefix that marks a part as natural text."""
ControlName = Literal["shuffled", "unigram"]
CONTROLS = get_args(ControlName)
MAX_PARTS = 32


class Part(NamedTuple):
    """One language of a mixture, or the only language of a LANG that has no `+`."""

    language: str
    """The language's name and keys, without `weight` and `control`."""
    weight: float = 1.0
    control: str | None = None

    def __str__(self) -> str:
        text = self.language
        if self.weight != 1:
            text += f",weight={format_weight(self.weight)}"
        if self.control:
            text += f",control={self.control}"
        return text

    @property
    def is_text(self) -> bool:
        return self.language.startswith(TEXT)


def split_parts(text: str, home: Path = Path()) -> list[Part]:
    """Parse a LANG into its parts. Relative paths in it are looked up in the folder `home`."""
    parts: list[Part] = []
    while True:
        require(len(parts) < MAX_PARTS, f"A mixture has at most {MAX_PARTS} parts.")
        text = text.strip()
        # A path may itself contain a plus, so look for the next part only after the end of the path.
        prefix = TEXT if text.startswith(TEXT) else ""
        prefix += leading_path(text[len(prefix) :], home)
        suffix, plus, rest = text[len(prefix) :].partition("+")
        require(prefix + suffix.strip(), "A language is missing beside a +." if plus or parts else "Name a language.")
        parts.append(_parse_part(prefix, suffix.rstrip()))
        if not plus:
            return parts
        text = rest


def join_parts(parts: list[Part]) -> str:
    return "+".join(map(str, parts))


def _parse_part(prefix: str, text: str) -> Part:
    base, config, settings = parse_name(text)
    weight = settings.pop("weight", "1")
    control = settings.pop("control", None)
    if control not in (None, *CONTROLS):
        raise unknown("control", str(control), CONTROLS)
    try:
        share = float(weight)
    except ValueError:
        raise InputError(f"weight must be a number, not {weight!r}.") from None
    require(1e-6 <= share < inf, f"weight must be at least 0.000001, not {weight}.")
    return Part(format_name(prefix + base, config, settings), round(share, 6), control)
