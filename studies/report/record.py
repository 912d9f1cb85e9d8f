"""A study as its folder records it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from prelingual.errors import InputError
from prelingual.evaluation.predictions import predictions_file, read_predictions
from prelingual.outcomes import Outcome
from prelingual.runs import RESULT, Json, read_result, read_run
from prelingual.studies.papers import read_paper


@dataclass(frozen=True, eq=False)
class Finished(Outcome):
    def predictions(self, split: str, prefix: str = "") -> tuple[np.ndarray, np.ndarray]:
        path = self.folder / predictions_file(split, prefix)
        try:
            return read_predictions(path, self.recipe["task"].get("classes", ()))
        except ValueError, IndexError:
            raise InputError(
                f"{path} is not as prelingual wrote it. Delete its run, and run the study again."
            ) from None


@dataclass(frozen=True, eq=False)
class Row:
    """One arm in one mode."""

    arm: Json
    mode: str
    title: str
    runs: dict[str, dict[tuple[int | None, int], Finished | None]]
    """By task and seeds. None is a run that has not finished."""
    trials: dict[str, list[Finished]]

    def finished(self, task: str) -> dict[tuple[int | None, int], Finished]:
        return {seeds: run for seeds, run in self.runs.get(task, {}).items() if run}


class Record:
    def __init__(self, folder: Path, run: Json) -> None:
        self.folder, self.plan, self.places = folder, run["plan"], run["children"]
        self.tasks: list[Json] = self.plan["tasks"]
        self.arms: list[Json] = self.plan["arms"]
        self.paper = read_paper(self.plan["paper"]) if self.plan["paper"] else None
        self.holes = [place for place in run["children"] if not (folder / place / RESULT).is_file()]

    def open(self, place: str | None) -> Finished | None:
        if place and (run := self.files.get(self.folder / place)) and (result := read_result(self.folder / place)):
            return Finished(self.folder / place, run["recipe"], result)
        return None

    @cached_property
    def files(self) -> dict[Path, Json]:
        """Each run's `run.json`."""
        return {self.folder / place: run for place in self.places if (run := read_run(self.folder / place))}

    @cached_property
    def _places_by_id(self) -> dict[str, str]:
        return {run["id"]: folder.relative_to(self.folder).as_posix() for folder, run in self.files.items()}

    def ancestors(self, run: Finished) -> Iterator[Finished]:
        """The study's own runs that it continues, the nearest first."""
        if parent := self.open(self._places_by_id.get(self.files[run.folder]["inputs"].get("parent"))):
            yield parent
            yield from self.ancestors(parent)

    def stages(self, runs: list[Finished]) -> dict[Finished, int]:
        """Each one's number from 1, or 0 if none of them continues a model."""
        staged = any("model" in run.recipe for run in runs)
        return {run: len(self._lineage(run)) if staged else 0 for run in runs}

    def first_seed(self, run: Finished) -> int:
        """The study's seed, which later stages draw theirs from."""
        return self._lineage(run)[-1].recipe["training"]["seed"]

    def _lineage(self, run: Finished) -> list[Finished]:
        return [run, *(start for start in self.ancestors(run) if start.recipe["training"]["steps"])]

    def finished(self, places: list[str]) -> list[Finished]:
        return [run for place in places if (run := self.open(place))]

    @cached_property
    def models(self) -> dict[str, list[Finished]]:
        """The pre-training runs of each arm that has any."""
        return {arm["name"]: runs for arm in self.arms if (runs := self.finished(arm["pretrain"]))}

    @cached_property
    def rows(self) -> list[Row]:
        cells: dict[str, dict[str, list[Json]]] = {arm["name"]: {} for arm in self.arms}
        for cell in self.plan["cells"]:
            cells[cell["arm"]].setdefault(cell["mode"], []).append(cell)
        return [
            Row(
                arm,
                mode,
                arm["name"] if len(cells[arm["name"]]) == 1 else f"{arm['name']}, {mode}",
                {
                    cell["task"]: {(before, after): self.open(place) for before, after, place in cell["runs"]}
                    for cell in own
                },
                {cell["task"]: self.finished(cell["trials"]) for cell in own},
            )
            for arm in self.arms
            for mode, own in cells[arm["name"]].items()
        ]

    def control_of(self, row: Row) -> Row | None:
        """The arm that it names, or else scratch: in the same mode, if that was run."""
        name = row.arm["control"] or next((arm["name"] for arm in self.arms if arm["scratch"]), None)
        controls = [other for other in self.rows if other.arm["name"] == name != row.arm["name"]]
        return next((other for other in controls if other.mode == row.mode), controls[0] if controls else None)
