"""The report as sections, tables and figures, and how they are rendered as HTML, Markdown and LaTeX.

Every string in a section is plain text, which each template escapes in its own way.
"""

from base64 import b64encode
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from prelingual.model_cards.figures import Panel, draw
from prelingual.model_cards.markdown import render

FORMATS = ("report.html", "report.md", "tables.tex")
"""The files that are rendered. Each has a template of the same name in `studies/templates/`."""
LATEX_ESCAPES = frozendict(
    {
        **{character: f"\\{character}" for character in "&%$#_{}"},
        # Without braces, the \\ that ends a line would read these as its options.
        **{character: f"{{{character}}}" for character in "[]*"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "†": r"\dag{}",
        "≈": r"$\approx$",
        "−": "$-$",
        "×": r"$\times$",
    }
)

type Cell = Sequence[str]
"""The lines of a table cell. The first is the main one, and the others are shown below it in smaller type."""


class Table(NamedTuple):
    caption: str
    header: Sequence[Cell]
    groups: Sequence[Sequence[Sequence[Cell]]]
    """The rows, in groups. A horizontal line is drawn between two groups."""


class Figure(NamedTuple):
    name: str
    """The name of its file in `figures/`, without the suffix."""
    caption: str
    panels: Sequence[Panel]


class Section(NamedTuple):
    title: str
    points: Sequence[str] = ()
    """The items of a bulleted list."""
    tables: Sequence[Table] = ()
    figures: Sequence[Figure] = ()


def in_each_format(title: str, sections: Sequence[Section]) -> dict[str, str]:
    """Render the report. Return the text of each file in `FORMATS`, by the file's name."""
    values = {"title": title, "sections": sections, "latex": _escape_latex, "picture": _data_url}
    return {file: render("prelingual.studies", f"{file}.jinja", **values) for file in FORMATS}


def _escape_latex(text: str) -> str:
    return "".join(LATEX_ESCAPES.get(character, character) for character in " ".join(text.split()))


def _data_url(panel: Panel) -> str:
    """Draw a panel for an `<img>` tag. Unlike inline SVG, an image cannot act on the page, whatever names it holds."""
    return f"data:image/svg+xml;base64,{b64encode(draw([panel]).encode()).decode()}"


def unique[T](items: Iterable[T]) -> list[T]:
    """Drop repeated items, and keep the order."""
    return list(dict.fromkeys(items))


def listed(names: Iterable[str], most: int | None = 12) -> str:
    """Join distinct names as "a, b and c". If there are more than `most`, the last ones become "3 more"."""
    names = unique(names)
    if most and len(names) > most:
        names = [*names[: most - 1], f"{len(names) - most + 1} more"]
    *others, last = names
    if not others:
        return last
    if len(others) > 1 and any("," in name for name in names):  # as in the arm "nesting, shuffled"
        return f"{'; '.join(others)}; and {last}"
    return f"{', '.join(others)} and {last}"


def short_count(count: float) -> str:
    """Show a count to three significant digits, as in "3.36M"."""
    size, unit = next(((size, unit) for size, unit in ((1e9, "B"), (1e6, "M"), (1e3, "k")) if count >= size), (1, ""))
    return f"{float(f'{count / size:.3g}'):g}{unit}"
