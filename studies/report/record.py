"""A study as its folder records it."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import numpy as np

from prelingual.errors import InputError
from prelingual.evaluation.analyses.rule_learning import missed_its_rule
from prelingual.evaluation.predictions import predictions_file, read_predictions
from prelingual.runs import RESULT, Json, Outcome, has_diverged, read_result, read_run
from prelingual.studies.papers import read_paper

Seeds = tuple[int | None, int]
"""Of pre-training, which is None for scratch and for a given model, and of fine-tuning."""
DIVERGED = "diverged"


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
    runs: dict[str, dict[Seeds, Finished | None]]
    """By task and seeds. None is a run that has not finished."""
    diverged: dict[str, set[Seeds]]
    """By task: the unfinished runs that diverged, or that wait for a run that did."""
    trials: dict[str, list[str]]
    """By task: the folders of the runs that chose its learning rate."""

    def finished(self, task: str) -> dict[Seeds, Finished]:
        return {seeds: run for seeds, run in self.runs.get(task, {}).items() if run}


class StoredStudy:
    def __init__(self, folder: Path, run: Json) -> None:
        self.folder, self.plan, self.places = folder, run["plan"], run["children"]
        self.tasks: list[Json] = self.plan["tasks"]
        self.arms: list[Json] = self.plan["arms"]
        self.paper = read_paper(self.plan["paper"]) if self.plan["paper"] else None
        self.open, self.missed_rule = cache(self._open), cache(self._missed_rule)
        unfinished = [place for place in self.places if not (folder / place / RESULT).is_file()]
        self.diverged = {place for place in unfinished if has_diverged(folder / place)}
        # A trial that diverged has done its job, which was to rule out its learning rate.
        lost_trials = self.diverged & {place for cell in self.plan["cells"] for place in cell["trials"]}
        self.holes = [place for place in unfinished if place not in lost_trials]

    def _open(self, place: str | None) -> Finished | None:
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

    def ancestors(self, run: Outcome) -> Iterator[Finished]:
        """The study's own runs that it continues, the nearest first."""
        if parent := self.open(self._places_by_id.get(self.files[run.folder]["inputs"].get("parent"))):
            yield parent
            yield from self.ancestors(parent)

    def pretraining_of(self, run: Outcome) -> list[Finished]:
        """The stages that trained the weights which a run starts from, the first one first."""
        if run.recipe.get("reinit") == "all":
            return []
        return [start for start in self.ancestors(run) if start.recipe["training"]["steps"]][::-1]

    def stages(self, runs: list[Finished]) -> dict[Finished, int]:
        """Each one's number from 1, or 0 if none of them continues a model."""
        staged = any("model" in run.recipe for run in runs)
        return {run: len(self.pretraining_of(run)) + 1 if staged else 0 for run in runs}

    def first_seed(self, run: Outcome) -> int:
        """The study's seed, which later stages draw theirs from."""
        return [*self.pretraining_of(run), run][0].recipe["training"]["seed"]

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
                {cell["task"]: self._diverged_runs(arm, cell, own) for cell in own},
                {cell["task"]: cell["trials"] for cell in own},
            )
            for arm in self.arms
            for mode, own in cells[arm["name"]].items()
        ]

    def _diverged_runs(self, arm: Json, cell: Json, cells: list[Json]) -> set[Seeds]:
        if not self.diverged:
            return set()
        taught = next(other for other in cells if other["task"] == self.trained_on(cell["task"]))
        own = {(before, after) for before, after, place in taught["runs"] if place in self.diverged}
        no_rate = bool(taught["trials"]) and self.diverged.issuperset(taught["trials"])
        # The plan lists no arm's stages with a task, so one that diverged counts for any arm that lacks its seed.
        stages = [self.folder / place for place in self.diverged if place in arm["pretrain"] or "taught/" in place]
        lost = {self.first_seed(Outcome(folder, self.files[folder]["recipe"], {})) for folder in stages}
        return {
            (before, after)
            for before, after, place in cell["runs"]
            if not self.open(place) and ((before, after) in own or before in lost or no_rate)
        }

    def trained_on(self, task: str) -> str:
        """The task itself, or for a challenge set the task whose models it tests."""
        return next(each["tests"] or task for each in self.tasks if each["name"] == task)

    def trial_scores(self, row: Row, task: str) -> dict[float, float | str | None]:
        """Each learning rate's score on held-out rows: None if it is undefined, or the word "diverged"."""
        metric = next(each["metrics"][0] for each in self.tasks if each["name"] == task)
        scores: dict[float, float | str | None] = {}
        for place in row.trials.get(task, ()):
            if run := self.open(place):
                scores[run.recipe["training"]["lr"]] = run.result["metrics"]["holdout"][metric]
            elif place in self.diverged:
                scores[self.files[self.folder / place]["recipe"]["training"]["lr"]] = DIVERGED
        return scores

    def is_pretrained(self, row: Row, task: str) -> bool:
        """Whether its runs start from weights that this study pre-trained, so that its units are those models."""
        runs = row.finished(self.trained_on(task))
        return any(before is not None and run.recipe.get("reinit") != "all" for (before, _), run in runs.items())

    def units(self, row: Row, task: str) -> dict[int, list[Finished]]:
        """The finished runs of each independent repeat, by its pre-training seed or else its fine-tuning seed."""
        units: dict[int, list[Finished]] = {}
        pretrained = self.is_pretrained(row, task)
        for (before, after), run in row.finished(task).items():
            units.setdefault(before if pretrained and before is not None else after, []).append(run)
        return units

    def group_of(self, row: Row, task: str) -> Hashable:
        """The same for all scores whose units are paired by seed."""
        return self._related_arms[row.arm["name"]], self.is_pretrained(row, task)

    @cached_property
    def _related_arms(self) -> dict[str, frozenset[str]]:
        """Each arm, with those that start from the same weights or continue the same first stage."""
        arms_by_start: dict[Hashable, set[str]] = {}
        for row, task in ((row, task["name"]) for row in self.rows for task in self.tasks if not task["tests"]):
            for run in row.finished(task).values():
                stages = self.pretraining_of(run)
                start = stages[0].folder if stages else (run.recipe["model"], run.recipe["reinit"])
                arms_by_start.setdefault(start, set()).add(row.arm["name"])
        related = {arm["name"]: frozenset([arm["name"]]) for arm in self.arms}
        for names in arms_by_start.values():
            joined = frozenset[str]().union(*(related[name] for name in names))
            related |= dict.fromkeys(joined, joined)
        return related

    def languages_of(self, row: Row, task: str) -> list[list[Finished]]:
        """For each unit, its stages of pre-training on a language."""
        lineages = (self.pretraining_of(runs[0]) for runs in self.units(row, self.trained_on(task)).values())
        return [stages for runs in lineages if (stages := [run for run in runs if "corpus" in run.recipe])]

    def _missed_rule(self, row: Row, task: str) -> bool:
        """One stage of one seed is enough: the mean rests on it, and to drop that seed would be to pick the best."""
        return any(missed_its_rule(run.recipe, run.result) for runs in self.languages_of(row, task) for run in runs)

    def control_of(self, row: Row) -> Row | None:
        """The arm that it names, or else scratch: in the same mode, if that was run."""
        name = row.arm["control"] or next((arm["name"] for arm in self.arms if arm["scratch"]), None)
        controls = [other for other in self.rows if other.arm["name"] == name != row.arm["name"]]
        return next((other for other in controls if other.mode == row.mode), controls[0] if controls else None)
