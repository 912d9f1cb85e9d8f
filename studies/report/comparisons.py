"""Compute each arm's scores, and compare arms: each against its control, and in the study's contrasts.

Tables, plots, `differences.csv` and model cards all take their scores, differences and verdicts from here.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean, stdev

import numpy as np

from prelingual.allocator import keep_freed_memory
from prelingual.errors import require
from prelingual.evaluation.metrics import best_constant, measure
from prelingual.model_cards.markdown import shown, signed
from prelingual.runs import Json
from prelingual.studies.report.document import listed, unique
from prelingual.studies.report.stored_study import Row, StoredStudy
from prelingual.studies.report.uncertainty import Estimate, resampled_scores, seed_noise

METRIC_NAMES = frozendict(
    spearmanr="Spearman", pearson="Pearson", f1="F1", matthews_correlation="Matthews", surprisal_saved="surprisal saved"
)
WITHIN_NOISE = "≈"


@dataclass(eq=False)
class Column:
    """A column of the score tables: every arm's score on one split of one task, or on the average of several tasks."""

    title: str
    metric: str
    tasks: list[str]
    """The name of its task, or the names of the tasks that it averages."""
    task: Json | None = None
    """The task's entry in the plan. None for an average."""
    split: str = ""
    evaluation_rows: int = 0
    scores: dict[Row, Estimate] = field(default_factory=dict)
    deviations: dict[Row, float] = field(default_factory=dict)
    """The standard deviation of each arm's fine-tuning runs, if it has more than one."""
    constant: float | None = None
    """The score of the best constant answer."""
    shortcuts: dict[str, Estimate] = field(default_factory=dict)
    """The scores of the baselines that use no transformer."""
    published: dict[str, tuple[float, float | None]] = field(default_factory=dict)
    """The paper's mean and standard deviation, by the paper's name for the arm."""

    @property
    def is_first_split(self) -> bool:
        """Whether this is its task's first split, which is the one that averages and contrasts use."""
        return self.task is not None and self.split == self.task["splits"][0]

    @property
    def is_headline(self) -> bool:
        """Whether this is a task's first split or an average."""
        return self.is_first_split or not self.task

    @property
    def is_challenge(self) -> bool:
        return bool(self.task and self.task["tests"])

    @property
    def is_loss(self) -> bool:
        return self.metric == "loss"

    def show(self, value: float) -> str:
        """Format a score × 100, or a loss in nats."""
        return shown(value, self.metric)

    def signed(self, difference: float) -> str:
        """Format a difference like a score, but always with its sign."""
        return signed(difference, self.metric)

    def at_most_constant(self, score: float) -> bool:
        """Whether a score on a task is no higher than that of the best constant answer."""
        return self.task is not None and self.constant is not None and score <= self.constant + 1e-9


def metric_name(column: Column) -> str:
    return METRIC_NAMES.get(column.metric, column.metric)


def score_columns(study: StoredStudy) -> list[Column]:
    """Score every split of every task, and end with the average if there are several tasks to average.

    The average takes the first split of each task, and leaves out challenge sets and losses.
    """
    keep_freed_memory()
    columns = [_score_split(study, task, split) for task in study.tasks for split in task["splits"]]
    # A split with no labels has no score.
    columns = [column for column in columns if column.evaluation_rows or column.is_first_split]
    averaged = [column for column in columns if column.is_first_split and not (column.is_challenge or column.is_loss)]
    return [*columns, _average(averaged)] if len(averaged) > 1 else columns


def _score_split(study: StoredStudy, task: Json, split: str) -> Column:
    name, metric = task["name"], task["metrics"][0]
    title = name if len(task["splits"]) == 1 else f"{name} {split.removeprefix('validation_').replace('_', ' ')}"
    column = Column(title, metric, [name], task, split)
    if study.paper and column.is_first_split:
        key = f"{task['task']}:{task['config']}".removesuffix(":default")
        column.published = {arm: scores[key] for arm, scores in study.paper["scores"].items() if key in scores}

    # A source of predictions is a run's folder or a shortcut's name.
    runs = {run.folder: run for run in study.runs_on(name)}
    stored: dict[object, tuple[np.ndarray, np.ndarray]] = {path: run.predictions(split) for path, run in runs.items()}
    shortcuts = []
    if baselines := study.open(task["baselines"]):
        shortcuts = [
            key for key, splits in baselines.result["baselines"].items() if key != "constant" and split in splits
        ]
        stored |= {shortcut: baselines.predictions(split, shortcut) for shortcut in shortcuts}
    labels = next((labels for labels, _ in stored.values()), np.empty(0))
    if not len(labels):
        return column
    predictions = {}
    for source, (its_labels, predicted) in stored.items():
        require(
            np.array_equal(its_labels, labels),
            f"{source} was scored on other rows of {name} than the rest of the study.",
        )
        predictions[source] = predicted

    # Constant predictions have no correlation. Such a run counts as 0, since leaving it out would flatter its arm.
    scorer = task.get("scorer") or metric
    values = {source: measure(scorer, labels, predicted) or 0.0 for source, predicted in predictions.items()}
    resampled = resampled_scores(title, scorer, labels, list(predictions.values()))
    row_noise = {source: scores - values[source] for source, scores in zip(predictions, resampled, strict=True)}
    column.evaluation_rows = len(labels)
    if not (column.is_loss or task.get("scorer")):  # their labels are counts or weights, and no answers
        column.constant = measure(metric, labels, np.full(len(labels), best_constant(metric, labels))) or 0.0
    column.shortcuts = {shortcut: Estimate(values[shortcut], row_noise[shortcut]) for shortcut in shortcuts}
    for row in study.rows:
        repeats = {seed: [run.folder for run in runs] for seed, runs in study.repeats(row, name).items()}
        if not repeats:
            continue
        means = {seed: fmean(values[run] for run in repeat) for seed, repeat in repeats.items()}
        column.scores[row] = Estimate(
            fmean(means.values()),
            np.mean([np.mean([row_noise[run] for run in repeat], 0) for repeat in repeats.values()], 0),
            {study.pairing_group(row, name): seed_noise(means)},
            diverged=bool(row.diverged[name]),
        )
        run_scores = [values[run] for repeat in repeats.values() for run in repeat]
        if len(run_scores) > 1:
            column.deviations[row] = stdev(run_scores)
    return column


def _average(columns: list[Column]) -> Column:
    """Average several columns. An arm gets an average only if it has a score in all of them."""

    def in_all[K, V](tables: list[dict[K, V]]) -> dict[K, list[V]]:
        return {key: [table[key] for table in tables] for key in tables[0] if all(key in table for table in tables)}

    metric = "loss" if all(column.is_loss for column in columns) else "mean"
    mean = Column("Average", metric, [task for column in columns for task in column.tasks])
    mean.scores = {row: Estimate.mean(parts) for row, parts in in_all([column.scores for column in columns]).items()}
    mean.published = {
        arm: (fmean(value for value, _ in parts), None)
        for arm, parts in in_all([column.published for column in columns]).items()
    }
    constants = [column.constant for column in columns if column.constant is not None]
    if len(constants) == len(columns):
        mean.constant = fmean(constants)
    return mean


@dataclass(frozen=True, eq=False)
class Comparison:
    """The mean score of `arms` minus the mean score of `against` in one column, with its interval and verdict."""

    name: str
    arms: Sequence[Row]
    against: Sequence[Row]
    column: Column
    estimate: Estimate
    missed_rule: Sequence[str]
    """The arms, on either side, whose pre-training did not learn the rule of their language."""
    among: int = 1
    """The number of comparisons that the interval is Bonferroni-corrected for."""

    @cached_property
    def interval(self) -> tuple[float, float] | None:
        """The 95% interval, or None if the runs allow no verdict."""
        return None if self.missed_rule else self.estimate.interval(self.among)

    @property
    def is_within_noise(self) -> bool:
        return self.interval is not None and self.interval[0] <= 0 <= self.interval[1]

    @property
    def verdict(self) -> list[str]:
        """The verdict as the lines of a table cell. If there is no verdict, the second line says why."""
        if self.missed_rule:
            return ["not tested", f"rule not learned by {listed(self.missed_rule, 4)}"]
        if self.interval is None:
            return ["no verdict", "a run diverged" if self.estimate.diverged else "too few seeds"]
        if self.is_within_noise:
            return ["within noise"]
        return ["higher" if self.estimate.value > 0 else "lower"]

    @property
    def shown_interval(self) -> str:
        """The interval as text, or a few words that say why there is none."""
        if self.interval:
            return " to ".join(map(self.column.signed, self.interval))
        return "not tested" if self.missed_rule else ": ".join(self.verdict)

    def marked(self, text: str) -> str:
        """Add "≈" to the text of the difference if its interval includes 0."""
        return f"{text} {WITHIN_NOISE}" if self.is_within_noise else text


def all_comparisons(study: StoredStudy, columns: list[Column]) -> list[Comparison]:
    """Compare each arm with its control, on each task's first split and on the average. The contrasts follow."""
    found = [against_control(study, row, column) for column in columns if column.is_headline for row in study.rows]
    found += [contrast(study, columns, name) for name in study.plan["contrasts"]]
    return [comparison for comparison in found if comparison]


def against_control(study: StoredStudy, row: Row, column: Column) -> Comparison | None:
    """Compare an arm with its control. Return None if it has no control, or if either lacks a score."""
    control = study.control_of(row)
    return _compare(study, row.arm["name"], [row], [control], column) if control else None


def contrast(study: StoredStudy, columns: list[Column], name: str) -> Comparison | None:
    """Compute one of the study file's contrasts. Return None if a score that it needs is missing."""
    tasks = contrast_tasks(study, name)
    chosen = [column for column in columns if column.is_first_split and column.tasks[0] in tasks]
    if len(chosen) < len(tasks):
        return None
    column = chosen[0] if len(chosen) == 1 else _average(chosen)
    return _compare(study, name, *contrast_sides(study, name), column, len(study.plan["contrasts"]))


def contrast_sides(study: StoredStudy, name: str) -> tuple[list[Row], list[Row]]:
    """The rows of a contrast's `arms`, and the rows of its `against`."""
    sides = study.plan["contrasts"][name]
    arms, against = ([row for row in study.rows if row.arm["name"] in sides[side]] for side in ("arms", "against"))
    return arms, against


def contrast_tasks(study: StoredStudy, name: str | None = None) -> list[str]:
    """The tasks that a contrast averages: those that it lists, or by default all but the challenge sets."""
    requested = study.plan["contrasts"].get(name, {}).get("tasks")
    names = requested or [task["name"] for task in study.trained_tasks]
    losses = [task["name"] for task in study.tasks if task["metrics"][0] == "loss"]
    return [task for task in names if task not in losses] or names  # a loss is never averaged with a score


def _compare(
    study: StoredStudy, name: str, arms: Sequence[Row], against: Sequence[Row], column: Column, among: int = 1
) -> Comparison | None:
    rows = [*arms, *against]
    if not all(row in column.scores for row in rows):
        return None
    first, second = (Estimate.mean([column.scores[row] for row in side]) for side in (arms, against))
    missed = unique(row.arm["name"] for row in rows for task in column.tasks if study.missed_rule(row, task))
    return Comparison(name, arms, against, column, first - second, missed, among)
