"""The plots of `analyze`, which its folder, a study's report and the model cards all show."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from prelingual.model_cards.figures import SERIES_STYLES, Panel, legend_below

HEAD_KINDS = frozendict(previous_token="Previous-token", duplicate_token="Duplicate-token", induction="Induction")
"""The scores that each attention head gets, with their names for a reader."""
MOST_LABELLED_CELLS = 36

type Grid = Sequence[Sequence[float]]


def strongest_head(scores: Grid) -> tuple[str, float]:
    """Return the head with the highest score, as "LAYER.HEAD", and that score."""
    layer, head = np.unravel_index(np.argmax(scores), np.shape(scores))
    return f"{layer}.{head}", float(np.max(scores))


def head_panels(heads: Mapping[str, Grid]) -> list[Panel]:
    """Plot each kind of score for every head."""
    return [_heat_map(f"{title} score", "Head", "Layer", heads[kind]) for kind, title in HEAD_KINDS.items()]


def cka_panel(title: str, cka: Grid, other: str) -> Panel:
    """Plot the CKA of every pair of layers. `other` names the second model."""
    return _heat_map(title, f"Layers applied, in {other[:20]}", "Layers applied", cka)


def heads_over_time_panel(title: str, runs: Sequence[Mapping[str, Sequence[float]]]) -> Panel:
    """Plot the highest score of each kind against the step, with a line for each run."""

    def plot(axes: Any) -> None:
        lines = {}
        for run in runs:
            for (kind, name), (colour, marker) in zip(HEAD_KINDS.items(), SERIES_STYLES, strict=False):
                [lines[name]] = axes.plot(run["step"], run[kind], color=colour, marker=marker, markersize=2.5, lw=1.1)
        axes.set(ylim=(0, 1), xlim=(0, None))
        axes.locator_params(axis="x", nbins=4)
        legend_below(axes, handles=list(lines.values()), labels=list(lines), ncols=2)

    return Panel(title, "Step", "Highest score", plot)


def _heat_map(title: str, x: str, y: str, grid: Grid) -> Panel:
    """Plot values from 0 to 1, with the first row at the bottom. A small grid shows numbers in place of a scale."""
    rows, columns = np.shape(grid)

    def plot(axes: Any) -> None:
        cells = axes.pcolormesh(np.arange(columns + 1) - 0.5, np.arange(rows + 1) - 0.5, grid, cmap="Blues")
        cells.set_clim(0, 1)
        axes.set(xticks=range(0, columns, -(-columns // 13)), yticks=range(0, rows, -(-rows // 13)))
        axes.tick_params(labelsize=7.5)
        if rows * columns > MOST_LABELLED_CELLS or columns > 6:
            axes.figure.colorbar(cells, ax=axes).solids.set_rasterized(False)
            return
        for (row, column), value in np.ndenumerate(np.array(grid)):
            axes.text(column, row, f"{value:.2f}", ha="center", va="center", color="white" if value > 0.6 else "black")

    return Panel(title, x, y, plot)
