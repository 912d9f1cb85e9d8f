"""Each arm against its control, and the study's contrasts: the difference, its interval and its verdict."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from prelingual.studies.report.document import listed
from prelingual.studies.report.record import Row, StoredStudy
from prelingual.studies.report.scores import Column, average
from prelingual.studies.report.uncertainty import Estimate

NOISE = "≈"


@dataclass(frozen=True, eq=False)
class Comparison:
    """The mean of some arms minus the mean of others. Whatever shows a difference takes its verdict from here."""

    name: str
    arms: Sequence[Row]
    against: Sequence[Row]
    column: Column
    estimate: Estimate
    missed_rule: Sequence[str]
    """The arms, on either side, whose pre-training did not learn its language's rule."""
    among: int = 1
    """How many intervals must hold at once."""

    @cached_property
    def interval(self) -> tuple[float, float] | None:
        return None if self.missed_rule else self.estimate.interval(self.among)

    @property
    def is_noise(self) -> bool:
        return self.interval is not None and self.interval[0] <= 0 <= self.interval[1]

    @property
    def verdict(self) -> list[str]:
        """The verdict. Where there is none, a second line says why."""
        if self.missed_rule:
            return ["not tested", f"rule not learned by {listed(self.missed_rule, 4)}"]
        if self.interval is None:
            return ["no verdict", "a run diverged" if self.estimate.diverged else "too few seeds"]
        return ["within noise" if self.is_noise else "higher" if self.estimate.value > 0 else "lower"]

    @property
    def shown_interval(self) -> str:
        """The interval, or a few words in its place."""
        if self.interval:
            return " to ".join(map(self.column.signed, self.interval))
        return "not tested" if self.missed_rule else ": ".join(self.verdict)


def compare(
    record: StoredStudy, name: str, arms: Sequence[Row], against: Sequence[Row], column: Column, among: int = 1
) -> Comparison | None:
    """None where an arm has no score in the column."""
    rows = [*arms, *against]
    if not all(row in column.scores for row in rows):
        return None
    first, second = (Estimate.mean([column.scores[row] for row in side]) for side in (arms, against))
    missed = {row.arm["name"]: None for row in rows for task in column.tasks if record.missed_rule(row, task)}
    return Comparison(name, arms, against, column, first - second, list(missed), among)


def against_control(record: StoredStudy, row: Row, column: Column) -> Comparison | None:
    control = record.control_of(row)
    return compare(record, row.arm["name"], [row], [control], column) if control else None


def contrast(record: StoredStudy, columns: list[Column], name: str) -> Comparison | None:
    tasks = contrast_tasks(record, name)
    chosen = [column for column in columns if column.is_first and column.tasks[0] in tasks]
    if len(chosen) < len(tasks):
        return None
    column = chosen[0] if len(chosen) == 1 else average(chosen)
    return compare(record, name, *contrast_sides(record, name), column, len(record.plan["contrasts"]))


def all_comparisons(record: StoredStudy, columns: list[Column]) -> list[Comparison]:
    """On each task's reported split and on the average, and then the contrasts."""
    reported = [column for column in columns if column.is_first or not column.task]
    found = [against_control(record, row, column) for column in reported for row in record.rows]
    found += [contrast(record, columns, name) for name in record.plan["contrasts"]]
    return [comparison for comparison in found if comparison]


def contrast_sides(record: StoredStudy, name: str) -> tuple[list[Row], list[Row]]:
    sides = record.plan["contrasts"][name]
    arms, against = ([row for row in record.rows if row.arm["name"] in sides[side]] for side in ("arms", "against"))
    return arms, against


def contrast_tasks(record: StoredStudy, name: str | None = None) -> list[str]:
    """The tasks that a contrast averages: those that it lists, or else all but the challenge sets."""
    asked = record.plan["contrasts"].get(name, {}).get("tasks")
    names = asked or [task["name"] for task in record.tasks if not task["tests"]]
    losses = [task["name"] for task in record.tasks if task["metrics"][0] == "loss"]
    return [each for each in names if each not in losses] or names  # a loss is never averaged with a score


def compared_pairs(comparisons: Sequence[Comparison]) -> dict[tuple[Row, Row], list[str]]:
    """Every two arms that stand on opposite sides of a comparison, and on which tasks."""
    pairs: dict[tuple[Row, Row], dict[str, None]] = {}
    for each in comparisons:
        for pair in ((row, other) for row in each.arms for other in each.against):
            pairs.setdefault(pair, {}).update(dict.fromkeys(each.column.tasks))
    return {pair: list(tasks) for pair, tasks in pairs.items()}
