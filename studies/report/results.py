"""`results.csv`: every metric of every run that has finished."""

from collections.abc import Iterator
from pathlib import Path

from prelingual.files import write_csv
from prelingual.studies.report.record import Record

RESULTS = "results.csv"
COLUMNS = ("arm", "task", "mode", "split", "metric", "pretrain_seed", "finetune_seed", "value", "n", "run")


def write_results(record: Record, folder: Path) -> None:
    write_csv(folder / RESULTS, COLUMNS, _rows(record))


def _rows(record: Record) -> Iterator[list[object]]:
    for task, row in ((task["name"], row) for task in record.tasks for row in record.rows):
        for seeds, run in row.finished(task).items():
            place = run.folder.relative_to(record.folder).as_posix()
            for split, scores in run.result["metrics"].items():
                for metric in (metric for metric in scores if metric != "n"):
                    yield [row.arm["name"], task, row.mode, split, metric, *seeds, scores[metric], scores["n"], place]
