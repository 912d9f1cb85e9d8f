"""`results.csv`: every metric of every run that has finished."""

from collections.abc import Iterator
from html import escape
from pathlib import Path
from typing import NamedTuple

from prelingual.files import write_csv
from prelingual.outcomes import Outcome
from prelingual.runs import read_run
from prelingual.studies.report.record import Record

RESULTS = "results.csv"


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


class Report(Outcome):
    """A study's folder. A notebook shows it as its report."""

    @property
    def scores(self) -> list[Score]:
        return list(_rows(Record(self.folder, read_run(self.folder) or {})))

    def _repr_html_(self) -> str:
        page = escape((self.folder / "report.html").read_text(encoding="utf-8"))
        return f'<iframe sandbox srcdoc="{page}" style="width: 100%; height: 40em; border: 0"></iframe>'


def write_results(record: Record, folder: Path) -> None:
    write_csv(folder / RESULTS, Score._fields, _rows(record))


def _rows(record: Record) -> Iterator[Score]:
    for task, row in ((task["name"], row) for task in record.tasks for row in record.rows):
        for seeds, run in row.finished(task).items():
            place = run.folder.relative_to(record.folder).as_posix()
            for split, scores in run.result["metrics"].items():
                for metric in (metric for metric in scores if metric != "n"):
                    yield Score(
                        row.arm["name"], task, row.mode, split, metric, *seeds, scores[metric], scores["n"], place
                    )
