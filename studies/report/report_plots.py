"""The report's plots: score against dependency length, pre-training loss curves, and the probe's histograms."""

from collections import Counter

import numpy as np

from prelingual.evaluation.config import NEAR
from prelingual.model_cards.figures import Series, length_panel, loss_panel, probe_panel
from prelingual.runs import loss_curve
from prelingual.studies.report.comparisons import Column, metric_name
from prelingual.studies.report.document import Figure, listed
from prelingual.studies.report.stored_study import Row, StoredStudy

BLOCK_LANGUAGES = frozendict({"flat-parentheses": "Flat", "shuffle": "Shuffle"})
"""The languages whose block length bounds their dependencies, each with its name in the legend."""


def length_figure(study: StoredStudy, columns: list[Column]) -> Figure:
    """Plot score against block length, with a panel for each task and a line for each kind of language."""
    lines = _rows_by_block_length(study)
    scratch = next((row for row in study.rows if row.arm["scratch"]), None)
    panels = []
    for column in columns:
        if not column.is_headline or column.is_challenge or column.is_loss:
            continue
        series = [_series(name, rows, column) for name, rows in lines.items()]
        series = [line for line in series if len(line.x) > 1]
        levels = {}
        if scratch and scratch in column.scores:
            levels["Scratch"] = 100 * column.scores[scratch].value
        if column.shortcuts:
            levels["Best shortcut"] = 100 * max(estimate.value for estimate in column.shortcuts.values())
        if series:
            panels.append(length_panel(column.title, metric_name(column), series, levels))
    caption = (
        "Score against the block length of the pre-training language, with 95% intervals if there are enough seeds. "
        "A block is never longer than its row, whatever length is set."
    )
    plotted = [row for rows in lines.values() if len(rows) > 1 for row in rows.values()]
    if missed := [row.title for row in plotted if any(study.missed_rule(row, task) for task in row.runs)]:
        caption += f" The rule was not learned by {listed(missed)}, so those points do not show the effect of length."
    return Figure("length", caption, panels)


def loss_figure(study: StoredStudy) -> Figure:
    """Plot the pre-training loss, with a panel for each arm and stage."""
    panels, plotted = [], []
    for name, runs in study.models.items():
        for variant, seeds in study.seeds_by_variant(runs).items():
            curves = [loss_curve(run.folder) for run in seeds]
            entropy = seeds[0].result["metrics"]["validation"]["unigram_entropy"]
            panels.append(loss_panel(f"{name}, {variant}" if variant else name, curves, entropy))
            plotted += curves
    caption = "The loss during pre-training, with a colour for each seed. The dotted line is the uni-gram entropy."
    if any(curve.is_validation for curve in plotted):
        caption += (
            " The validation loss is measured at the hidden tokens of fewer rows than in the table, so it can end a "
            "little above or below the table's."
        )
    if any(curve.lowest is not None for curve in plotted):
        caption += " A dashed line is the lowest possible loss at those same tokens, for the curve of its colour."
    if not all(curve.is_validation for curve in plotted):
        caption += (
            " Unlike the table, the training loss includes the tenth of a masked model's targets that are left "
            "visible, so it can end a little below the entropy even if no rule was learned."
        )
    return Figure("loss", caption, panels)


def probe_figure(study: StoredStudy) -> Figure:
    """Plot the probe's histogram for each arm that was probed, summed over its seeds."""
    panels = []
    for arm in study.arms:
        if runs := study.finished(arm["probes"]):
            histogram: Counter[str] = Counter()
            for run in runs:
                histogram.update(run.result["histogram"])
            near = np.mean([run.result["near"] for run in runs])
            panels.append(probe_panel(f"{arm['name'][:22]}: {near:.0%} within {NEAR}", histogram))
    caption = (
        "In each passage of natural text, the probe finds the masked token whose prediction gains the most entropy "
        "when the central token is masked too. The histograms show that token's offset from the centre, and the "
        f"titles give the share within {NEAR} positions. The models are probed before any fine-tuning."
    )
    return Figure("probe", caption, panels)


def _rows_by_block_length(study: StoredStudy) -> dict[str, dict[int, Row]]:
    """Sort the rows into the lines of the length plot.

    A row is plotted if it was pre-trained in one stage on a language with blocks, and keeps all those weights.
    """
    lines: dict[str, dict[int, Row]] = {}
    for row in study.rows:
        models = study.models.get(row.arm["name"], [])
        staged = any("model" in run.recipe for run in models)
        reinitialised = any(run.recipe.get("reinit") for task in row.runs for run in row.finished(task).values())
        if not models or staged or reinitialised:
            continue
        corpus = models[0].recipe["corpus"]
        if corpus["name"] not in BLOCK_LANGUAGES or "control" in corpus:
            continue
        name, parameters = BLOCK_LANGUAGES[corpus["name"]], corpus["parameters"]
        if parameters.get("unigram_starts"):
            name += "-unigram"
        if parameters.get("paired"):
            name += "-paired"
        if row.mode != "full":
            name += f", {row.mode}"
        lines.setdefault(name, {}).setdefault(parameters["block"], row)
    return lines


def _series(name: str, rows: dict[int, Row], column: Column) -> Series:
    estimates = {length: column.scores[row] for length, row in sorted(rows.items()) if row in column.scores}
    no_error_bar = np.nan, np.nan
    points = [[estimate.value, *(estimate.interval() or no_error_bar)] for estimate in estimates.values()]
    return Series(name, list(estimates), *(100 * np.array(points).reshape(-1, 3).T))
