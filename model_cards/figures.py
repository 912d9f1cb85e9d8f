"""Plots as SVG. A figure is small panels, which a page sets side by side or, on a phone, one below another."""

import io
import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

lazy import matplotlib
lazy from matplotlib.figure import Figure

PANEL_INCHES = 3.3, 2.4
# Okabe and Ito's colours, which colour-blind readers can tell apart. Markers and dashes say the same in grey print.
SERIES = [("#0072B2", "o"), ("#D55E00", "s"), ("#009E73", "^"), ("#CC79A7", "D")]
LEVELS = ["--", ":", "-."]
GREY = "#555555"
STYLE: Any = {
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Helvetica", "Arial"],
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "text.parse_math": False,  # an arm may be named $x$
    "svg.fonttype": "none",  # the reader's own fonts then show any script
    "svg.hashsalt": "prelingual",  # the same data gives the same file
}


class Panel(NamedTuple):
    title: str
    x: str
    y: str
    plot: Callable[[Any], None]


class Series(NamedTuple):
    name: str
    x: Sequence[float]
    y: Sequence[float]
    low: Sequence[float]
    high: Sequence[float]


def draw(panels: Sequence[Panel], columns: int = 3, inches: tuple[float, float] = PANEL_INCHES, wide: int = 0) -> str:
    """The first `wide` panels have a row each."""
    columns = min(columns, len(panels))
    rows, text = wide - (wide - len(panels)) // columns, io.StringIO()
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        figure = Figure((inches[0] * columns, inches[1] * rows), layout="constrained")
        for number, panel in enumerate(panels, 1):
            title = "".join(filter(str.isprintable, panel.title))[:40]
            place = (columns * (number - 1) + 1, columns * number) if number <= wide else number + wide * (columns - 1)
            panel.plot(figure.add_subplot(rows, columns, place, title=title, xlabel=panel.x, ylabel=panel.y))
        figure.savefig(text, format="svg", metadata={"Date": None, "Creator": None})
    return text.getvalue()


def arcs_picture(words: Sequence[str], pairs: Sequence[tuple[int, int]]) -> str:
    return draw([arcs_panel(words, pairs)], inches=(7.5, 1.9 if pairs else 1.1))


def arcs_panel(words: Sequence[str], pairs: Sequence[tuple[int, int]], shown: int = 40) -> Panel:
    """The start of a row. An arc to a later token runs off the edge."""
    turns = [math.pi * step / 60 for step in range(61)]

    def plot(axes: Any) -> None:
        for first, second in (pair for pair in pairs if min(pair) < shown):
            middle, radius = (first + second) / 2, abs(second - first) / 2
            x, y = (
                [middle + radius * math.cos(turn) for turn in turns],
                [radius**0.6 * math.sin(turn) for turn in turns],
            )
            axes.plot(x, y, color=SERIES[0][0], linewidth=1.1)
        axes.set_xticks(range(len(words[:shown])), words[:shown], rotation=90)
        axes.set(xlim=(-0.5, len(words[:shown]) - 0.5), ylim=(0, max(1.5, axes.get_ylim()[1])), yticks=[])
        axes.spines["left"].set_visible(False)

    return Panel("" if pairs else "No token depends on another", "", "", plot)


def probe_panel(title: str, histogram: Mapping[str, int]) -> Panel:
    def plot(axes: Any) -> None:
        total = sum(histogram.values())
        axes.bar(
            [int(offset) for offset in histogram],
            [100 * count / total for count in histogram.values()],
            0.9,
            color=SERIES[0][0],
        )

    return Panel(title, "Offset from the centre", "% of passages", plot)


def loss_panel(
    title: str, curves: Sequence[tuple[Sequence[int], Sequence[float]]], entropy: float | None, y: str = "Loss, in nats"
) -> Panel:
    """A curve of steps and losses for each seed."""

    def plot(axes: Any) -> None:
        for steps, losses in curves:
            axes.plot(steps, losses, color=SERIES[0][0], linewidth=1.2)
        if entropy:
            axes.axhline(entropy, color=GREY, linestyle=LEVELS[0], linewidth=1)
        axes.set_ylim(bottom=0)
        axes.locator_params(axis="x", nbins=4)

    return Panel(title, "Step", y, plot)


def curves_panel(title: str, x: str, y: str, lines: Mapping[str, tuple[Any, Any]]) -> Panel:
    def plot(axes: Any) -> None:
        for number, line in enumerate(lines.values()):
            (colour, marker), dashes = SERIES[number % len(SERIES)], ["-", *LEVELS][number // len(SERIES) % 4]
            axes.plot(*line, color=colour, marker=marker, markersize=2.5, linewidth=1.1, linestyle=dashes)
        axes.legend(axes.lines, [name[:24] for name in lines], frameon=False, fontsize=7.5)

    return Panel(title, x, y, plot)


def length_panel(title: str, metric: str, series: Sequence[Series], levels: Mapping[str, float]) -> Panel:
    """Scores with their intervals against dependency length, and levels to compare them with."""

    def plot(axes: Any) -> None:
        for number, (line, (colour, marker)) in enumerate(zip(series, SERIES, strict=False)):
            x = [length * 1.05 ** (number - (len(series) - 1) / 2) for length in line.x]  # so that no bar hides another
            axes.vlines(x, line.low, line.high, color=colour, linewidth=1)
            axes.plot(x, line.y, color=colour, marker=marker, markersize=4, linewidth=1.2, label=line.name)
        for (name, level), dashes in zip(levels.items(), LEVELS, strict=False):
            axes.axhline(level, color=GREY, linestyle=dashes, linewidth=1, label=name)
        lengths = sorted({length for line in series for length in line.x})
        axes.set_xscale("log")
        axes.set_xticks(lengths, [f"{length:g}" for length in lengths])
        axes.minorticks_off()
        axes.legend(
            loc="upper center",
            bbox_to_anchor=(0.45, -0.27),
            ncols=3,
            frameon=False,
            fontsize=7.5,
            columnspacing=0.8,
            handlelength=1.8,
        )

    return Panel(title, "Dependency length", f"{metric} × 100", plot)
