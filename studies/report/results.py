"""A study's figures for programs: `results.csv` has every run's scores, and `differences.csv` the verdicts."""

from collections.abc import Iterator, Sequence
from html import escape
from pathlib import Path
from typing import NamedTuple

from prelingual.files import write_csv
from prelingual.runs import Outcome, read_run
from prelingual.studies.report.differences import Comparison, all_comparisons
from prelingual.studies.report.record import StoredStudy
from prelingual.studies.report.scores import score_columns

RESULTS, DIFFERENCES = "results.csv", "differences.csv"


class Score(NamedTuple):
    """A line of `results.csv`."""

    arm: str
    task: str
    mode: str
    split: str
    metric: str
    pretrain_seed: int | None
    finetune_seed: int
    value: float | None
    n: int
    run: str


class Difference(NamedTuple):
    """A line of `differences.csv`. Scores are fractions, and losses are in nats."""

    name: str
    """An arm or a contrast."""
    against: str
    task: str
    """A task's name, or "average" for the mean over several."""
    mode: str
    metric: str
    difference: float
    low: float | None
    """None, like `high`, wherever the report gives no verdict."""
    high: float | None


class Report(Outcome):
    """A study's folder. A notebook shows it as its report."""

    @property
    def scores(self) -> list[Score]:
        return list(_rows(StoredStudy(self.folder, read_run(self.folder) or {})))

    @property
    def differences(self) -> list[Difference]:
        record = StoredStudy(self.folder, read_run(self.folder) or {})
        return list(map(_difference, all_comparisons(record, score_columns(record))))

    def _repr_html_(self) -> str:
        page = escape((self.folder / "report.html").read_text(encoding="utf-8"))
        return f'<iframe sandbox srcdoc="{page}" style="width: 100%; height: 40em; border: 0"></iframe>'


def write_results(record: StoredStudy, comparisons: Sequence[Comparison], folder: Path) -> None:
    write_csv(folder / RESULTS, Score._fields, _rows(record))
    write_csv(folder / DIFFERENCES, Difference._fields, map(_difference, comparisons))


def _difference(comparison: Comparison) -> Difference:
    column, (low, high) = comparison.column, comparison.interval or (None, None)
    against = " + ".join({row.arm["name"]: None for row in comparison.against})
    mode = " + ".join({row.mode: None for row in comparison.arms})
    task = column.tasks[0] if column.task else "average"
    return Difference(comparison.name, against, task, mode, column.metric, comparison.estimate.value, low, high)


def _rows(record: StoredStudy) -> Iterator[Score]:
    for task, row in ((task["name"], row) for task in record.tasks for row in record.rows):
        for seeds, run in row.finished(task).items():
            place = run.folder.relative_to(record.folder).as_posix()
            for split, scores in run.result["metrics"].items():
                for metric in (metric for metric in scores if metric != "n"):
                    yield Score(
                        row.arm["name"], task, row.mode, split, metric, *seeds, scores[metric], scores["n"], place
                    )
