"""One document as HTML, Markdown and LaTeX."""

from base64 import b64encode
from collections.abc import Sequence

from prelingual.model_cards.figures import Panel, draw
from prelingual.model_cards.markdown import render
from prelingual.studies.report.document import Section

FORMATS = {"report.html": "report.html.jinja", "report.md": "report.md.jinja", "tables.tex": "tables.tex.jinja"}
LATEX = {
    **{letter: f"\\{letter}" for letter in "&%$#_{}"},
    **{letter: f"{{{letter}}}" for letter in "[]*"},  # which a row's \\ would take for its own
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


def in_each_format(title: str, sections: Sequence[Section]) -> dict[str, str]:
    values = {"title": title, "sections": sections, "latex": latex, "picture": _picture}
    return {file: render("prelingual.studies", template, **values) for file, template in FORMATS.items()}


def latex(text: str) -> str:
    return " ".join(text.split()).translate(str.maketrans(LATEX))


def _picture(panel: Panel) -> str:
    """As an image of its own, so that no name in it can act on the page."""
    return f"data:image/svg+xml;base64,{b64encode(draw([panel]).encode()).decode()}"
