"""The report apart from its format. All its strings are plain text, which each template escapes in its own way."""

from collections.abc import Sequence
from typing import NamedTuple

from prelingual.model_cards.figures import Panel

Cell = Sequence[str]
"""Its main line, and smaller ones below."""


class Table(NamedTuple):
    caption: str
    header: Sequence[Cell]
    groups: Sequence[Sequence[Sequence[Cell]]]
    """Rows, with a rule between groups."""


class Figure(NamedTuple):
    name: str
    caption: str
    panels: Sequence[Panel]


class Section(NamedTuple):
    title: str
    points: Sequence[str] = ()
    tables: Sequence[Table] = ()
    figures: Sequence[Figure] = ()


def listed(names: Sequence[str], most: int = 12) -> str:
    if len(names) > most:
        names = [*names[: most - 1], f"{len(names) - most + 1} more"]
    if len(names) > 1 and any("," in name for name in names):  # as in the arm "nesting, shuffled"
        return f"{'; '.join(names[:-1])}{';' * (len(names) > 2)} and {names[-1]}"
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
