"""A language at a glance, as a picture or for a terminal."""

from collections.abc import Mapping, Sequence
from itertools import accumulate
from textwrap import fill
from typing import Any, NamedTuple

from prelingual.model_cards.figures import SERIES, Panel, arcs_panel, draw

WIDTH, LEVELS, BAR = 100, 12, 40


class Sample(NamedTuple):
    words: list[str]
    arcs: list[tuple[int, int]]


def language_plot(
    samples: Sequence[Sample], counts: Sequence[int], distances: Mapping[int, float], by_rule: bool
) -> str:
    def ranks(axes: Any) -> None:
        total = sum(counts)
        shown = sorted({round(len(counts) ** (step / 200)) for step in range(201)})
        axes.loglog(
            shown, [counts[rank - 1] / total for rank in shown], color=SERIES[0][0], marker="." * (len(shown) < 9)
        )
        axes.xaxis.set_major_formatter("{x:,.0f}")
        axes.yaxis.set_major_formatter(lambda share, _: f"{100 * share:g}")
        axes.minorticks_off()
        axes.set_ylim(min(counts[-1] / total / 2, 1e-3), 1)

    def lengths(axes: Any) -> None:
        axes.stairs(
            [100 * distances.get(length, 0) for length in range(1, longest + 1)],
            [edge + 0.5 for edge in range(longest + 1)],
            fill=True,
            color=SERIES[0][0],
        )
        axes.locator_params(axis="x", integer=True)
        axes.set(xlim=(0, max(longest + 1, 8)), ylim=(0, None if distances else 1))

    longest = max(distances, default=1)
    panels = [
        *(arcs_panel(*sample) for sample in samples),
        Panel("Rank against frequency", "Rank", "% of the tokens", ranks),
        Panel(_arcs_are(by_rule), "Length", "% of the arcs", lengths),
    ]
    return draw(panels, 2, (3.9, 1.9), wide=len(samples))


def language_plot_in_text(
    rule: str, samples: Sequence[Sample], counts: Sequence[int], distances: Mapping[int, float], by_rule: bool
) -> str:
    total, octaves = sum(counts), range(max(distances, default=0).bit_length())
    ranks = [10**power for power in range(len(str(len(counts))))]
    shares = {
        power: sum(share for length, share in distances.items() if length.bit_length() == power + 1)
        for power in octaves
    }
    bars = [
        f"{f'{2**power}-{2 * 2**power - 1}' if power else 1:>12} {share:6.1%} {'█' * round(BAR * share)}".rstrip()
        for power, share in shares.items()
    ]
    parts = [
        fill(rule, WIDTH),
        *map(_arcs_in_text, samples),
        "Frequency by rank\n" + "\n".join(f"{rank:>12,} {100 * counts[rank - 1] / total:.3g}%" for rank in ranks),
        "\n".join([f"{_arcs_are(by_rule)}, by length", *bars]) if bars else "No token depends on another.",
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def _arcs_are(by_rule: bool) -> str:
    return "Dependencies" if by_rule else "Repeats of a token"


def _arcs_in_text(sample: Sample) -> str:
    """As much of the row as fits. Short arcs lie low, and one to a later token runs off the edge."""
    starts = [0, *accumulate(len(word) + 1 for word in sample.words)]
    shown = max(1, sum(end <= WIDTH for end in starts[1:]))
    width, lines = starts[shown], list[list[str]]()
    arcs = sorted((sorted(arc) for arc in sample.arcs if min(arc) < shown), key=lambda arc: min(arc[1], shown) - arc[0])
    for first, second in arcs:
        left, right = starts[first], min(starts[second], width)
        level = next((at for at, line in enumerate(lines) if not {*"╭─╮"} & {*line[left : right + 1]}), len(lines))
        if level == LEVELS:
            continue
        lines += [[" "] * (width + 1)] * (level == len(lines))
        lines[level][left : right + 1] = "╭" + "─" * (right - left - 1) + ("╮" if second < shown else "─")
        for line in lines[:level]:
            for column in (left, right)[: 1 + (second < shown)]:
                line[column] = "│" if line[column] == " " else line[column]
    row = " ".join(sample.words[:shown]) + " ..." * (shown < len(sample.words))
    return "\n".join([*("".join(line).rstrip() for line in reversed(lines)), row])
