"""Each arm's score on each task and its average over tasks, with their uncertainty."""

from dataclasses import dataclass, field
from statistics import fmean, stdev

import numpy as np

from prelingual.allocator import keep_freed_memory
from prelingual.errors import require
from prelingual.evaluation.metrics import best_constant, measure
from prelingual.model_cards.markdown import shown, signed
from prelingual.runs import Json
from prelingual.studies.report.record import Row, StoredStudy
from prelingual.studies.report.uncertainty import Estimate, resampled_scores, seed_noise

Published = tuple[float, float | None]


@dataclass(eq=False)
class Column:
    """One split of one task, or the average of several."""

    title: str
    metric: str
    tasks: list[str]
    """The names of the tasks behind it."""
    task: Json | None = None
    split: str = ""
    rows: int = 0
    scores: dict[Row, Estimate] = field(default_factory=dict)
    deviations: dict[Row, float] = field(default_factory=dict)
    constant: float | None = None
    shortcuts: dict[str, Estimate] = field(default_factory=dict)
    published: dict[str, Published] = field(default_factory=dict)

    @property
    def is_first(self) -> bool:
        """Whether it stands for its task."""
        return self.task is not None and self.split == self.task["splits"][0]

    @property
    def is_challenge(self) -> bool:
        return bool(self.task and self.task["tests"])

    @property
    def is_loss(self) -> bool:
        return self.metric == "loss"

    def show(self, value: float) -> str:
        return shown(value, self.metric)

    def signed(self, difference: float) -> str:
        return signed(difference, self.metric)

    def at_constant(self, score: float) -> bool:
        return self.task is not None and self.constant is not None and score <= self.constant + 1e-9


def score_columns(record: StoredStudy) -> list[Column]:
    """The average, last, is over the first split of each task that is no challenge set or loss."""
    keep_freed_memory()
    columns = [_column(record, task, split) for task in record.tasks for split in task["splits"]]
    columns = [column for column in columns if column.rows or column.is_first]  # a split with no labels has no score
    averaged = [column for column in columns if column.is_first and not (column.is_challenge or column.is_loss)]
    return [*columns, average(averaged)] if len(averaged) > 1 else columns


def average(columns: list[Column]) -> Column:
    def shared(tables: list[dict]) -> dict:
        return {key: [table[key] for table in tables] for key in tables[0] if all(key in table for table in tables)}

    metric = "loss" if all(column.is_loss for column in columns) else "mean"
    mean = Column("Average", metric, [task for column in columns for task in column.tasks])
    mean.scores = {row: Estimate.mean(parts) for row, parts in shared([each.scores for each in columns]).items()}
    mean.published = {
        arm: (fmean(value for value, _ in parts), None)
        for arm, parts in shared([each.published for each in columns]).items()
    }
    if all(column.constant is not None for column in columns):
        mean.constant = fmean(column.constant or 0 for column in columns)
    return mean


def _column(record: StoredStudy, task: Json, split: str) -> Column:
    name, metric = task["name"], task["metrics"][0]
    title = name if len(task["splits"]) == 1 else f"{name} {split.removeprefix('validation_').replace('_', ' ')}"
    column = Column(title, metric, [name], task, split)
    if record.paper and column.is_first:
        key = f"{task['task']}:{task['config']}".removesuffix(":default")
        column.published = {arm: scores[key] for arm, scores in record.paper["scores"].items() if key in scores}

    runs = {run.folder: run for row in record.rows for run in row.finished(name).values()}
    read: dict[object, tuple[np.ndarray, np.ndarray]] = {folder: run.predictions(split) for folder, run in runs.items()}
    baselines = record.open(task["baselines"])
    shortcuts = (
        [key for key, by_split in baselines.result["baselines"].items() if key != "constant" and split in by_split]
        if baselines
        else []
    )
    if baselines:
        read |= {shortcut: baselines.predictions(split, shortcut) for shortcut in shortcuts}
    labels = next((labels for labels, _ in read.values()), np.empty(0))
    if not len(labels):
        return column
    for source, (own, _) in read.items():
        require(np.array_equal(own, labels), f"{source} was scored on other rows of {name} than the rest of the study.")

    resampled = dict(
        zip(read, resampled_scores(title, metric, labels, [said for _, said in read.values()]), strict=True)
    )
    # A run that collapsed to a constant counts as 0: leaving it out would flatter its arm.
    values = {source: measure(metric, labels, said) or 0.0 for source, (_, said) in read.items()}
    column.rows = len(labels)
    if not column.is_loss:
        column.constant = measure(metric, labels, np.full(len(labels), best_constant(metric, labels))) or 0.0
    row_noise = {source: resampled[source] - values[source] for source in read}
    column.shortcuts = {shortcut: Estimate(values[shortcut], row_noise[shortcut]) for shortcut in shortcuts}
    for row in record.rows:
        units = {seed: [run.folder for run in runs] for seed, runs in record.units(row, name).items()}
        if units:
            means = {seed: fmean(values[run] for run in unit) for seed, unit in units.items()}
            column.scores[row] = Estimate(
                fmean(means.values()),
                np.mean([np.mean([row_noise[run] for run in unit], 0) for unit in units.values()], 0),
                {record.group_of(row, name): seed_noise(means)},
                diverged=bool(row.diverged[name]),
            )
        if len(each := [values[run] for unit in units.values() for run in unit]) > 1:
            column.deviations[row] = stdev(each)
    return column
