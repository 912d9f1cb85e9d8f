"""A study's scores, read from its runs' files."""

import csv
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, stdev

from prelingual.files import atomic
from prelingual.runs import read_result
from prelingual.studies.cells import Cell, Seeds

RESULTS = "results.csv"
COLUMNS = ("arm", "task", "mode", "split", "metric", "pretrain_seed", "finetune_seed", "value", "n", "run")


@dataclass(frozen=True)
class Scores:
    """One cell's main metric on the validation split."""

    values: dict[Seeds, float | None]
    """Of the runs that finished. None where the predictions were constant."""
    rows: int | None

    @classmethod
    def of(cls, cell: Cell) -> "Scores":
        results = {seeds: read_result(job.folder) for seeds, job in cell.runs.items()}
        scored = {seeds: result["metrics"]["validation"] for seeds, result in results.items() if result}
        rows = next((metrics["n"] for metrics in scored.values()), None)
        return cls({seeds: metrics[cell.task.task.metrics[0]] for seeds, metrics in scored.items()}, rows)

    @property
    def mean(self) -> float | None:
        return fmean(self._counted) if self.values else None

    @property
    def deviation(self) -> float | None:
        return stdev(self._counted) if len(self.values) > 1 else None

    @property
    def _counted(self) -> list[float]:
        """A run that collapsed to a constant counts as 0: leaving it out would flatter its arm."""
        return [value or 0.0 for value in self.values.values()]


def write_results(cells: list[Cell], out: Path) -> None:
    with atomic(out / RESULTS) as partial, partial.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(COLUMNS)
        for cell in cells:
            names = _inert(cell.arm.name), cell.task.name, cell.mode
            for seeds, job in cell.runs.items():
                run = job.folder.relative_to(out).as_posix()
                for split, metrics in (read_result(job.folder) or {}).get("metrics", {}).items():
                    for metric in cell.task.task.metrics:
                        writer.writerow([*names, split, metric, *seeds, metrics[metric], metrics["n"], run])


def _inert(text: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
