"""The report's plots: scores against dependency length or a swept value, loss curves, and the probe."""

from collections import Counter
from collections.abc import Mapping
from itertools import product
from typing import Any

import numpy as np

from prelingual.datasets_scripts.tasks import TASKS
from prelingual.datasets_scripts.tasks.skills import Skill
from prelingual.evaluation.config import NEAR
from prelingual.model_cards.figures import Series, loss_panel, probe_panel, score_grid_panel, scores_panel
from prelingual.runs import loss_curve
from prelingual.studies.report.comparisons import Column, metric_name
from prelingual.studies.report.document import Figure, listed, unique
from prelingual.studies.report.stored_study import Row, StoredStudy
from prelingual.studies.spec.sweeps import point_name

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
        if series:
            levels = _levels(column, {"Scratch": scratch} if scratch else {})
            panels.append(scores_panel(column.title, "Dependency length", _score_label(column), series, levels))
    caption = (
        "Score against the block length of the pre-training language, with 95% intervals if there are enough seeds. "
        "A block is never longer than its row, whatever length is set."
    )
    plotted = [row for rows in lines.values() if len(rows) > 1 for row in rows.values()]
    if missed := [row.title for row in plotted if any(study.missed_rule(row, task) for task in row.runs)]:
        caption += f" The rule was not learned by {listed(missed)}, so those points do not show the effect of length."
    return Figure("length", caption, panels)


def sweep_figures(study: StoredStudy, columns: list[Column]) -> list[Figure]:
    """Plot each sweep's scores against its first key, with a panel for each task and mode.

    A sweep that is only the control of another is drawn in that one's figure.
    """
    sweeps: dict[str, list[Row]] = {}
    for row in study.rows:
        if (sweep := row.arm.get("sweep")) and not sweep["matched_with"]:
            sweeps.setdefault(sweep["name"], []).append(row)
    controls = {study.control_of(row) for rows in sweeps.values() for row in rows}
    figures: list[Figure] = []
    for name, rows in sweeps.items():
        if all(row.arm["scratch"] and row in controls for row in rows):
            continue
        key, *second_key = rows[0].arm["sweep"]["point"]
        modes = unique(row.mode for row in rows)
        panels = []
        for column, mode in product((column for column in columns if column.is_headline), modes):
            series, levels = _sweep_lines(study, [row for row in rows if row.mode == mode], column)
            title = column.title if len(modes) == 1 else f"{column.title}, {mode}"
            if series:
                panels.append(scores_panel(title, key[:40], _score_label(column), series, levels))
        caption = f"The score of {name} against {key}, with 95% intervals if there are enough seeds."
        if second_key:
            caption += f" There is a curve for each value of {second_key[0]}."
        if "finetune.train_rows" in (key, *second_key):
            caption += " The baselines are fitted on the study's training rows, whatever the swept number."
        if missed := [row.title for row in rows if any(study.missed_rule(row, task) for task in row.runs)]:
            caption += f" The rule was not learned by {listed(missed)}, so those points do not show its effect."
        figures.append(Figure(f"sweep-{len(figures) + 1}", caption, panels))
    return figures


def _sweep_lines(study: StoredStudy, rows: list[Row], column: Column) -> tuple[list[Series], dict[str, float]]:
    """Return the curves of a sweep and its controls, and the levels of the controls and baselines that do not vary."""
    key = next(iter(rows[0].arm["sweep"]["point"]))
    names = {row.arm["name"] for row in rows}
    matched = [
        other
        for other in study.rows
        if other.mode == rows[0].mode and (other.arm.get("sweep") or {}).get("matched_with") in names
    ]
    controls = unique(control for row in rows if (control := study.control_of(row)) and control not in rows)
    curves: dict[tuple[str, bool], dict[Any, Row]] = {}
    fixed = {}
    for row in unique([*rows, *matched, *controls]):
        sweep = row.arm.get("sweep")
        if not sweep or key not in sweep["point"]:
            fixed[row.title] = row
            continue
        others = {name: value for name, value in sweep["point"].items() if name != key}
        name = point_name(sweep["name"], others)
        if others and row in rows:
            name = name.removeprefix(f"{sweep['name']}, ")
        curves.setdefault((name, row.arm["scratch"] and row not in rows), {})[sweep["point"][key]] = row
    series = [_series(name, points, column)._replace(is_control=grey) for (name, grey), points in curves.items()]
    return [line for line in series if line.x], _levels(column, fixed)


def skills_figure(study: StoredStudy, columns: list[Column]) -> Figure:
    """Plot arms against skills as a heat map, if the study has several skills."""
    skills = [column for column in columns if column.task and issubclass(TASKS[column.task["task"]], Skill)]
    cells = {
        row.title: {
            column.title: (column.scores[row].value, column.published.get(row.arm["published"], (None,))[0])
            for column in skills
            if row in column.scores
        }
        for row in study.rows
    }
    caption = "Accuracy by token × 100, as the mean over seeds."
    if any(column.published for column in skills):
        caption += " The published figure is in brackets. It is from another model, trained on far more rows."
    return Figure(
        "skills", caption, [score_grid_panel("Skills", cells)] if len(skills) > 1 and any(cells.values()) else []
    )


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
        reinitialised = any(
            run.recipe.get("reinit") or "transfer" in run.recipe
            for task in row.runs
            for run in row.finished(task).values()
        )
        if not models or staged or reinitialised or row.arm.get("sweep"):  # a sweep has a figure of its own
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


def _series(name: str, rows: Mapping[Any, Row], column: Column) -> Series:
    estimates = {value: column.scores[row] for value, row in rows.items() if row in column.scores}
    no_error_bar = np.nan, np.nan
    points = [[estimate.value, *(estimate.interval() or no_error_bar)] for estimate in estimates.values()]
    scores, low, high = (_scale(column) * np.array(points).reshape(-1, 3).T).tolist()
    return Series(name, list(estimates), scores, low, high)


def _levels(column: Column, controls: Mapping[str, Row]) -> dict[str, float]:
    """The scores of the controls and the baselines, as horizontal lines."""
    levels = {name: column.scores[row].value for name, row in controls.items() if row in column.scores}
    if column.shortcuts:
        levels["Best shortcut"] = max(estimate.value for estimate in column.shortcuts.values())
    if column.constant:  # that of a correlation is 0, and says nothing
        levels["Best constant"] = column.constant
    return {name: _scale(column) * level for name, level in levels.items()}


def _scale(column: Column) -> int:
    return 1 if column.is_loss else 100


def _score_label(column: Column) -> str:
    return "Loss, in nats" if column.is_loss else f"{metric_name(column)} × 100"
