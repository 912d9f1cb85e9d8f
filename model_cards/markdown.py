"""Rendering Markdown: templates, tables, the formatting of scores, and the escaping of users' text."""

import re
from collections.abc import Sequence
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from prelingual.names import HubModel


def render(package: str, template: str, **values: Any) -> str:
    """Fill a template from the package's `templates` folder."""
    environment = Environment(
        loader=PackageLoader(package), undefined=StrictUndefined, trim_blocks=True, keep_trailing_newline=True
    )
    environment.filters.update(text=text, count="{:,}".format, points=points, shown=shown)
    environment.globals.update(table=table, hub_model=HubModel.parse)
    return environment.get_template(template).render(values)


def text(value: object) -> str:
    """Escape a value so that Markdown shows it literally, on one line."""
    return re.sub(r"([\\`*_\[\]<>|&~$#])", r"\\\1", " ".join(str(value).split()))


def points(fraction: float | None) -> str:
    """Format a score × 100, as papers do. None means undefined, like a correlation with constant predictions."""
    return "undefined" if fraction is None else f"{100 * fraction:z.1f}"


def shown(value: float | None, metric: str) -> str:
    """Format the value of a metric: a loss or perplexity as it is, and any other score × 100."""
    digits = {"loss": 3, "perplexity": 1}.get(metric)
    return points(value) if digits is None or value is None else f"{value:z.{digits}f}"


def signed(difference: float, metric: str = "") -> str:
    """Format a difference between two values of a metric, with a leading + or −."""
    figure = shown(difference, metric)
    return figure.replace("-", "−") if figure.startswith("-") else f"+{figure}"


def table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    """Build a Markdown table, escaping every cell."""
    lines = [[text(cell) for cell in header], ["---"] * len(header), *([text(cell) for cell in row] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
