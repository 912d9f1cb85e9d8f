"""An overview of a language, as SVG or as text: sample rows, token frequencies and dependency lengths."""

from collections.abc import Mapping, Sequence
from itertools import accumulate
from textwrap import fill
from typing import Any, NamedTuple

from prelingual.model_cards.figures import BLUE, Panel, arcs_panel, draw

# The sizes of the terminal version, in characters.
TEXT_WIDTH = 100
MAX_ARC_LEVELS = 12
BAR_WIDTH = 40


class Sample(NamedTuple):
    """A row's tokens as text, and the pairs of positions to join with arcs."""

    words: list[str]
    arcs: list[tuple[int, int]]


def language_plot(
    samples: Sequence[Sample], counts: Sequence[int], distances: Mapping[int, float], by_rule: bool
) -> str:
    """Return the overview as SVG.

    `counts` are the token counts, most frequent first. `distances` maps each length of arc to its share of the arcs.
    `by_rule` says whether the arcs are dependencies of the language's rule, or only join repeats of a token.
    """

    def plot_frequencies(axes: Any) -> None:
        total = sum(counts)
        ranks = sorted({round(len(counts) ** (step / 200)) for step in range(201)})  # evenly spaced on a log axis
        shares = [counts[rank - 1] / total for rank in ranks]
        axes.loglog(ranks, shares, color=BLUE, marker="." if len(ranks) < 9 else "")
        axes.xaxis.set_major_formatter("{x:,.0f}")
        axes.yaxis.set_major_formatter(lambda share, _: f"{100 * share:g}")
        axes.minorticks_off()
        axes.set_ylim(min(counts[-1] / total / 2, 1e-3), 1)

    def plot_arc_lengths(axes: Any) -> None:
        longest = max(distances, default=1)
        axes.stairs(
            [100 * distances.get(length, 0) for length in range(1, longest + 1)],
            [edge + 0.5 for edge in range(longest + 1)],
            fill=True,
            color=BLUE,
        )
        axes.locator_params(axis="x", integer=True)
        axes.set(xlim=(0, max(longest + 1, 8)), ylim=(0, None if distances else 1))

    panels = [
        *(arcs_panel(*sample) for sample in samples),
        Panel("Rank against frequency", "Rank", "% of the tokens", plot_frequencies),
        Panel(_arcs_title(by_rule), "Length", "% of the arcs", plot_arc_lengths),
    ]
    return draw(panels, 2, (3.9, 1.9), wide=len(samples))


def language_plot_in_text(
    rule: str, samples: Sequence[Sample], counts: Sequence[int], distances: Mapping[int, float], by_rule: bool
) -> str:
    """Return the overview as text for a terminal, headed by the rule. The other arguments are as in `language_plot`."""
    total = sum(counts)
    ranks = [10**power for power in range(len(str(len(counts))))]
    bars = _length_bars(distances)
    parts = [
        fill(rule, TEXT_WIDTH),
        *map(_arcs_in_text, samples),
        "Frequency by rank\n" + "\n".join(f"{rank:>12,} {100 * counts[rank - 1] / total:.3g}%" for rank in ranks),
        "\n".join([f"{_arcs_title(by_rule)}, by length", *bars]) if bars else "No token depends on another.",
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def _arcs_title(by_rule: bool) -> str:
    return "Dependencies" if by_rule else "Repeats of a token"


def _length_bars(distances: Mapping[int, float]) -> list[str]:
    """Draw a histogram of arc lengths as lines of text, with the bins 1, 2-3, 4-7 and so on."""
    bars = []
    for power in range(max(distances, default=0).bit_length()):
        low, high = 2**power, 2 ** (power + 1) - 1
        share = sum(share for length, share in distances.items() if low <= length <= high)
        label = f"{low}-{high}" if low < high else str(low)
        bars.append(f"{label:>12} {share:6.1%} {'█' * round(BAR_WIDTH * share)}".rstrip())
    return bars


def _arcs_in_text(sample: Sample) -> str:
    """Draw as much of a row as fits on a line, with its arcs above it.

    Shorter arcs are drawn lower. An arc to a token that does not fit runs off the edge.
    """
    starts = [0, *accumulate(len(word) + 1 for word in sample.words)]
    shown = max(1, sum(end <= TEXT_WIDTH for end in starts[1:]))
    width = starts[shown]
    lines: list[list[str]] = []  # the characters of each level of arcs, from the bottom up
    arcs = sorted((sorted(arc) for arc in sample.arcs if min(arc) < shown), key=lambda arc: min(arc[1], shown) - arc[0])
    for first, second in arcs:
        left, right = starts[first], min(starts[second], width)
        free_levels = (level for level, line in enumerate(lines) if set("╭─╮").isdisjoint(line[left : right + 1]))
        level = next(free_levels, len(lines))
        if level == MAX_ARC_LEVELS:
            continue
        if level == len(lines):
            lines.append([" "] * (width + 1))
        ends_in_view = second < shown
        lines[level][left : right + 1] = "╭" + "─" * (right - left - 1) + ("╮" if ends_in_view else "─")
        legs = [left, right] if ends_in_view else [left]
        for line in lines[:level]:
            for column in legs:
                if line[column] == " ":
                    line[column] = "│"
    row = " ".join(sample.words[:shown])
    if shown < len(sample.words):
        row += " ..."
    return "\n".join([*("".join(line).rstrip() for line in reversed(lines)), row])
