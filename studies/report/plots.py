"""The report's figures: score against dependency length, loss curves, and the probe."""

from collections import Counter

import numpy as np

from prelingual.model_cards.figures import Series, length_panel, loss_panel, probe_panel
from prelingual.runs import loss_curve
from prelingual.studies.report.comparisons import metric_name
from prelingual.studies.report.document import Figure, listed
from prelingual.studies.report.provenance import variants
from prelingual.studies.report.record import Finished, Row, StoredStudy
from prelingual.studies.report.scores import Column

FAMILIES = {"flat-parentheses": "Flat", "shuffle": "Shuffle"}


def length_figure(record: StoredStudy, columns: list[Column]) -> Figure:
    families: dict[str, dict[int, Row]] = {}
    for row in record.rows:
        plain = all(not run.recipe.get("reinit") for task in row.runs for run in row.finished(task).values())
        for model in record.models.get(row.arm["name"], [])[: int(plain)]:
            name, parameters = model.recipe["corpus"]["name"], model.recipe["corpus"]["parameters"]
            staged = any("model" in run.recipe for run in record.models[row.arm["name"]])
            if name in FAMILIES and not (staged or "control" in model.recipe["corpus"]):
                family = (
                    FAMILIES[name]
                    + "-unigram" * parameters.get("unigram_starts", False)
                    + "-paired" * parameters.get("paired", False)
                    + f", {row.mode}" * (row.mode != "full")
                )
                families.setdefault(family, {}).setdefault(parameters["block"], row)
    scratch, panels = next((row for row in record.rows if row.arm["scratch"]), None), []
    for column in columns:
        series = [line for name, rows in families.items() if len((line := _series(name, rows, column)).x) > 1]
        levels = {"Scratch": 100 * column.scores[scratch].value} if scratch and scratch in column.scores else {}
        if column.shortcuts:
            levels["Best shortcut"] = 100 * max(estimate.value for estimate in column.shortcuts.values())
        if series and (column.is_first or not column.task) and not (column.is_challenge or column.is_loss):
            panels.append(length_panel(column.title, metric_name(column), series, levels))
    caption = (
        "Score against the length of a language's blocks, with 95% intervals if the seeds allow. No block is longer "
        "than its row."
    )
    plotted = [row for rows in families.values() if len(rows) > 1 for row in rows.values()]
    if missed := [row.title for row in plotted if any(record.missed_rule(row, task) for task in row.runs)]:
        caption += f" The rule was not learned by {listed(missed)}, so those points say nothing about its length."
    return Figure("length", caption, panels)


def loss_figure(record: StoredStudy) -> Figure:
    groups: dict[str, list[Finished]] = {}
    for name, runs in record.models.items():
        for run, variant in variants(record, runs).items():
            groups.setdefault(", ".join(filter(None, [name, variant])), []).append(run)
    panels = [
        loss_panel(
            name, [loss_curve(run.folder) for run in runs], runs[0].result["metrics"]["validation"]["unigram_entropy"]
        )
        for name, runs in groups.items()
    ]
    caption = (
        "Pre-training loss, a curve for each seed. The dashed line is the uni-gram entropy. With no rule learned, a "
        "masked model's loss can still end a little below it, since a tenth of the targets are left visible."
    )
    return Figure("loss", caption, panels)


def probe_figure(record: StoredStudy) -> Figure:
    panels = []
    for arm in record.arms:
        histogram: Counter[str] = Counter()
        for run in (runs := record.finished(arm["probes"])):
            histogram.update(run.result["histogram"])
        if runs:
            near = np.mean([run.result["near"] for run in runs])
            panels.append(probe_panel(f"{arm['name'][:22]}: {near:.0%} within 3", histogram))
    caption = (
        "In each passage of natural text, the token whose prediction grows most uncertain when the central token is "
        "masked too. The models are as pre-trained, before any fine-tuning."
    )
    return Figure("probe", caption, panels)


def _series(name: str, rows: dict[int, Row], column: Column) -> Series:
    found = {length: column.scores[row] for length, row in sorted(rows.items()) if row in column.scores}
    points = [[each.value, *(each.interval() or (np.nan, np.nan))] for each in found.values()]  # NaN draws no bar
    scores = np.array(points).reshape(-1, 3)
    return Series(name, list(found), *(100 * scores.T))
