"""Plots as SVG. A figure is made of small panels, which a page shows side by side or, on a phone, stacked."""

import io
import itertools
import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

lazy import matplotlib
lazy from matplotlib.figure import Figure

from prelingual.names import format_value
from prelingual.runs import LossCurve

PANEL_INCHES = 3.3, 2.4
# Okabe and Ito's colours, which colour-blind readers can tell apart. Markers and dashes tell lines apart in greyscale.
BLUE = "#0072B2"
SERIES_STYLES = [(BLUE, "o"), ("#D55E00", "s"), ("#009E73", "^"), ("#CC79A7", "D")]
DASHES = ["--", ":", "-."]
GREY = "#555555"
STYLE: Any = {
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Helvetica", "Arial"],
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.fontsize": 7.5,
    "legend.frameon": False,
    "text.parse_math": False,  # an arm may be named $x$
    "svg.fonttype": "none",  # keep text as text, so that the reader's fonts can show any alphabet
    "svg.hashsalt": "prelingual",  # the same data gives the same file
}


class Panel(NamedTuple):
    """One plot of a figure. `x` and `y` are the labels of its axes."""

    title: str
    x: str
    y: str
    plot: Callable[[Any], None]
    """Draws the panel on the matplotlib axes that it is given."""
    inches: tuple[float, float] = PANEL_INCHES


class Series(NamedTuple):
    """A named line, with an interval from `low` to `high` at each point."""

    name: str
    x: Sequence[Any]
    y: Sequence[float]
    low: Sequence[float]
    high: Sequence[float]
    is_control: bool = False


def draw(panels: Sequence[Panel], columns: int = 3, inches: tuple[float, float] | None = None, wide: int = 0) -> str:
    """Draw panels in a grid as SVG. `inches` overrides a panel's size. The first `wide` panels each fill a row."""
    inches = inches or panels[0].inches
    columns = min(columns, len(panels))
    rows = wide + math.ceil((len(panels) - wide) / columns)
    svg = io.StringIO()
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        figure = Figure((inches[0] * columns, inches[1] * rows), layout="constrained")
        for number, panel in enumerate(panels, 1):
            title = "".join(filter(str.isprintable, panel.title))[:40]
            whole_row = columns * (number - 1) + 1, columns * number
            cells = whole_row if number <= wide else number + wide * (columns - 1)
            panel.plot(figure.add_subplot(rows, columns, cells, title=title, xlabel=panel.x, ylabel=panel.y))
        figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    return svg.getvalue()


def arcs_picture(words: Sequence[str], pairs: Sequence[tuple[int, int]]) -> str:
    """Return the SVG of a figure whose only panel is `arcs_panel`."""
    return draw([arcs_panel(words, pairs)], inches=(7.5, 1.9 if pairs else 1.1))


def arcs_panel(words: Sequence[str], pairs: Sequence[tuple[int, int]], shown: int = 40) -> Panel:
    """Plot the first `shown` tokens of a row, with an arc for each pair of positions that depend on each other.

    An arc to a token that is not shown runs off the edge.
    """
    angles = [math.pi * step / 60 for step in range(61)]

    def plot(axes: Any) -> None:
        for first, second in (pair for pair in pairs if min(pair) < shown):
            middle, radius = (first + second) / 2, abs(second - first) / 2
            x = [middle + radius * math.cos(angle) for angle in angles]
            y = [radius**0.6 * math.sin(angle) for angle in angles]
            axes.plot(x, y, color=BLUE, linewidth=1.1)
        axes.set_xticks(range(len(words[:shown])), words[:shown], rotation=90)
        axes.set(xlim=(-0.5, len(words[:shown]) - 0.5), ylim=(0, max(1.5, axes.get_ylim()[1])), yticks=[])
        axes.spines["left"].set_visible(False)

    return Panel("" if pairs else "No token depends on another", "", "", plot)


def probe_panel(title: str, histogram: Mapping[str, int]) -> Panel:
    """Plot the share of passages in which the probe chose each offset from the centre token."""

    def plot(axes: Any) -> None:
        total = sum(histogram.values())
        axes.bar(
            [int(offset) for offset in histogram],
            [100 * count / total for count in histogram.values()],
            0.9,
            color=BLUE,
        )

    return Panel(title, "Offset from the centre", "% of passages", plot)


def loss_panel(title: str, curves: Sequence[LossCurve], entropy: float | None, y: str = "Loss, in nats") -> Panel:
    """Plot each seed's loss curve in its own colour, with its lowest possible loss and the entropy, if known."""

    def plot(axes: Any) -> None:
        legend: dict[str, Any] = {}  # the first line of each kind
        for curve, (colour, _) in zip(curves, itertools.cycle(SERIES_STYLES)):
            name, marker = ("Validation", "o") if curve.is_validation else ("Training", "")
            [line] = axes.plot(curve.steps, curve.losses, color=colour, linewidth=1.2, marker=marker, markersize=2)
            legend.setdefault(name, line)
            if curve.lowest is not None:
                line = axes.axhline(curve.lowest, color=colour, linestyle=DASHES[0], linewidth=1)
                legend.setdefault("Lowest possible", line)
        if entropy:
            legend["Uni-gram entropy"] = axes.axhline(entropy, color=GREY, linestyle=DASHES[1], linewidth=1.2)
        if len(legend) > 1:
            legend_below(axes, handles=list(legend.values()), labels=list(legend), ncols=2)
        axes.set_ylim(bottom=0)
        axes.locator_params(axis="x", nbins=4)

    return Panel(title, "Step", y, plot)


def curves_panel(title: str, x: str, y: str, lines: Mapping[str, tuple[Any, Any]]) -> Panel:
    """Plot named lines, with a legend beside them. Each line is given as its x values and its y values."""

    def plot(axes: Any) -> None:
        for number, line in enumerate(lines.values()):
            axes.plot(*line, **_line_style(number), markersize=2.5, linewidth=1.1)
        axes.legend(axes.lines, [name[:36] for name in lines], loc="upper left", bbox_to_anchor=(1, 1))

    return Panel(title, x, y, plot, (6.6, max(3.4, 0.17 * len(lines) + 0.8)))


def scores_panel(title: str, x: str, y: str, series: Sequence[Series], levels: Mapping[str, float]) -> Panel:
    """Plot scores and their intervals against a setting. `levels` are horizontal lines to compare with.

    Numbers that span a factor of 8 or more get a logarithmic axis. Words, and true and false, are evenly spaced.
    """
    values = list(dict.fromkeys(value for line in series for value in line.x))
    is_numeric = all(type(value) in (int, float) for value in values)
    is_logarithmic = is_numeric and 0 < 8 * min(values) <= max(values)
    places: dict[Any, float] = {value: number for number, value in enumerate(values)}
    if is_numeric:
        places = {value: math.log(value) if is_logarithmic else value for value in values}
    labels = [
        format(value, "," if type(value) is int else "g") if is_numeric else format_value(value)[:14]
        for value in values
    ]
    gap = 0.015 * (max(places.values()) - min(places.values()))

    def plot(axes: Any) -> None:
        legend = []
        for number, line in enumerate(series):
            shift = gap * (number - (len(series) - 1) / 2)  # so that no error bar hides another
            points = sorted(zip((places[value] + shift for value in line.x), line.y, line.low, line.high, strict=True))
            at, scores, low, high = zip(*points, strict=True)
            style = _line_style(number) | ({"color": GREY, "marker": "."} if line.is_control else {})
            axes.vlines(at, low, high, color=style["color"], linewidth=1)
            legend += axes.plot(at, scores, **style, markersize=4, linewidth=1.2)
        for level, dashes in zip(levels.values(), itertools.cycle(DASHES)):
            legend.append(axes.axhline(level, color=GREY, linestyle=dashes, linewidth=1))
        axes.locator_params(axis="y", steps=[1, 2, 5, 10])  # steps of 2.5 would take another digit
        axes.set_xticks(list(places.values()), labels, rotation=45 if len("".join(labels)) > 24 else 0)
        names = [name[:26] for name in [*(line.name for line in series), *levels]]
        legend_below(axes, handles=legend, labels=names, ncols=2)

    return Panel(title, x, y, plot)


def score_grid_panel(title: str, cells: Mapping[str, Mapping[str, tuple[float, float | None]]]) -> Panel:
    """Plot scores by row and column as a heat map. Each comes with another figure to show in brackets, or None."""
    columns = list(dict.fromkeys(column for row in cells.values() for column in row))

    def plot(axes: Any) -> None:
        grid = [[row.get(column, (math.nan,))[0] for column in columns] for row in cells.values()]
        axes.pcolormesh(range(len(columns)), range(len(cells)), grid, shading="nearest", cmap="Blues", vmin=0, vmax=1)
        for y, row in enumerate(cells.values()):
            for column, (score, other) in row.items():
                text = f"{100 * score:.0f}" + ("" if other is None else f" ({100 * other:.0f})")
                colour = "white" if score > 0.6 else "black"
                axes.text(columns.index(column), y, text, ha="center", va="center", color=colour)
        axes.set_xticks(range(len(columns)), [name[:20] for name in columns], rotation=30, ha="right")
        axes.set_yticks(range(len(cells)), [name[:28] for name in cells])
        axes.invert_yaxis()

    return Panel(title, "", "", plot, (1.8 + 0.7 * len(columns), 1.2 + 0.3 * len(cells)))


def _line_style(number: int) -> dict[str, str]:
    """Give each line a colour and a marker. When the colours run out, the dashes change."""
    cycle, index = divmod(number, len(SERIES_STYLES))
    colour, marker = SERIES_STYLES[index]
    return {"color": colour, "marker": marker, "linestyle": ["-", *DASHES][cycle % 4]}


def legend_below(axes: Any, **options: Any) -> None:
    """Put a panel's legend under its x axis, where it covers no line."""
    axes.legend(loc="upper center", bbox_to_anchor=(0.45, -0.27), columnspacing=0.8, handlelength=1.8, **options)
