"""The parts of a LANG: languages with `+` between them, each with the keys that any language takes."""

from math import inf
from pathlib import Path
from typing import Literal, NamedTuple, get_args

from prelingual.errors import InputError, require, unknown
from prelingual.names import leading_path, parse_name

TEXT = "text:"
ControlName = Literal["shuffled", "unigram"]
CONTROLS = get_args(ControlName)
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
        prefix = TEXT * text.startswith(TEXT)
        prefix += leading_path(text[len(prefix) :], home)
        more, plus, rest = text[len(prefix) :].partition("+")
        require(prefix + more.strip(), "A language is missing beside a +." if plus or parts else "Name a language.")
        parts.append(_part(prefix, more.rstrip()))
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
