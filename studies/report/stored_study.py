"""Read a study back from its folder: its plan, its finished runs, and which of them belong together.

The plan is stored in the study's `run.json`. It lists tasks, arms and cells, where a cell holds the runs of one arm
on one task in one fine-tuning mode. It names each run by its path, relative to the study's folder.
"""

import csv
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import numpy as np

from prelingual.datasets_scripts.tasks import TASKS
from prelingual.errors import InputError, require
from prelingual.evaluation.analyses.rule_learning import missed_its_rule
from prelingual.evaluation.predictions import predictions_file, read_predictions
from prelingual.files import escape_formula, open_text
from prelingual.layouts import require_layout
from prelingual.names import parse_name
from prelingual.runs import RESULT, RUN, Json, Outcome, has_diverged, read_result, read_run
from prelingual.studies.papers import read_paper

DIVERGED = "diverged"

type Seeds = tuple[int | None, int]
"""A run's pre-training seed and fine-tuning seed. The first is None for scratch and for an external model."""


@dataclass(frozen=True, eq=False)
class FinishedRun(Outcome):
    """A run of the study that has a result."""

    def predictions(self, split: str, prefix: str = "") -> tuple[np.ndarray, np.ndarray]:
        """Read the labels and predictions of a split. For a run of `baselines`, `prefix` names the shortcut."""
        path = self.folder / predictions_file(split, prefix)
        message = f"{path} is not as prelingual wrote it. Delete its run, and run the study again."
        try:
            labels, predictions = read_predictions(path, self.recipe["task"].get("classes", ()))
        except ValueError, IndexError, csv.Error:
            raise InputError(message) from None
        scores = (self.result["baselines"][prefix] if prefix else self.result["metrics"]).get(split, {})
        if scores.keys() > {"n"}:  # a split with no labels has only its size
            require(len(labels) >= scores["n"], message)  # else it was cut at the end of a row
        return labels, predictions


@dataclass(frozen=True, eq=False)
class Row:
    """A row of the report's tables: one arm in one fine-tuning mode."""

    arm: Json
    mode: str
    title: str
    runs: dict[str, dict[Seeds, FinishedRun | None]]
    """The planned runs, by task and then by seeds. A run that has not finished is None."""
    diverged: dict[str, set[Seeds]]
    """For each task, the seeds of the unfinished runs that diverged, or that depend on a run that did."""
    trials: dict[str, list[str]]
    """For each task, the paths of the trial runs that chose the learning rate."""

    def finished(self, task: str) -> dict[Seeds, FinishedRun]:
        return {seeds: run for seeds, run in self.runs.get(task, {}).items() if run}


class StoredStudy:
    """A study's folder, with `run` as the content of its `run.json`. Runs are read when they are first needed."""

    def __init__(self, folder: Path, run: Json) -> None:
        self.folder = folder
        self.plan: Json = run["plan"]
        self.run_paths: list[str] = run["children"]
        self.tasks: list[Json] = self.plan["tasks"]
        self.arms: list[Json] = self.plan["arms"]
        self.paper = read_paper(self.plan["paper"]) if self.plan["paper"] else None
        self.open = cache(self._open)
        self.missed_rule = cache(self._missed_rule)

        unfinished = [path for path in self.run_paths if not (folder / path / RESULT).is_file()]
        self.diverged = {path for path in unfinished if has_diverged(folder / path)}
        # A trial that diverged has done its job, which was to rule out its learning rate.
        diverged_trials = self.diverged & {path for cell in self.plan["cells"] for path in cell["trials"]}
        self.missing_runs = [path for path in unfinished if path not in diverged_trials]
        """The paths of the runs that the study still lacks."""

    def _open(self, path: str | None) -> FinishedRun | None:
        """Open the run at this path, if it has finished."""
        if path and (run := self.files.get(self.folder / path)) and (result := read_result(self.folder / path)):
            return FinishedRun(self.folder / path, run["recipe"], result)
        return None

    @cached_property
    def files(self) -> dict[Path, Json]:
        """The content of each run's `run.json`, by the run's folder."""
        files = {self.folder / path: run for path in self.run_paths if (run := read_run(self.folder / path))}
        for folder, run in files.items():
            if run["stage"] in ("pretrain", "finetune"):  # only a published run has no inputs
                require_layout(folder / RUN, run, {"inputs": {"parent?": str, "donors?": {"*": {"parent?": str}}}})
        return files

    def finished(self, paths: Iterable[str]) -> list[FinishedRun]:
        """Open those of the runs that have finished."""
        return [run for path in paths if (run := self.open(path))]

    def runs_on(self, task: str) -> list[FinishedRun]:
        """The finished runs of all arms on a task."""
        return [run for row in self.rows for run in row.finished(task).values()]

    @property
    def trained_tasks(self) -> list[Json]:
        """The tasks that models are fine-tuned on, which leaves out the challenge sets."""
        return [task for task in self.tasks if not task["tests"]]

    def trained_on(self, task: str) -> str:
        """The task itself, or for a challenge set the task whose models it tests."""
        return self._task(task)["tests"] or task

    def _task(self, name: str) -> Json:
        return next(task for task in self.tasks if task["name"] == name)

    # Pre-training runs, and what each run started from

    @cached_property
    def models(self) -> dict[str, list[FinishedRun]]:
        """The finished pre-training runs of each arm that has any, by the arm's name."""
        return {arm["name"]: runs for arm in self.arms if (runs := self.finished(arm["pretrain"]))}

    def ancestors(self, run: Outcome) -> Iterator[FinishedRun]:
        """Yield the run that this one started from, then the one before that, as far as they belong to the study."""
        if parent := self.open(self._paths_by_id.get(self.files[run.folder]["inputs"].get("parent"))):
            yield parent
            yield from self.ancestors(parent)

    def donors(self, run: Outcome) -> dict[str, FinishedRun]:
        """The runs of the study whose models gave this run its transferred parts, by part."""
        donors = self.files[run.folder]["inputs"].get("donors") or {}
        return {
            part: found for part, each in donors.items() if (found := self.open(self._paths_by_id.get(each["parent"])))
        }

    def _donor_stages(self, run: Outcome) -> list[list[FinishedRun]]:
        """For each donor that was trained, its stages of training, earliest first."""
        trained = (donor for donor in self.donors(run).values() if donor.recipe["training"]["steps"])
        return [[*self.pretraining_of(donor), donor] for donor in trained]

    @cached_property
    def _paths_by_id(self) -> dict[str, str]:
        return {run["id"]: folder.relative_to(self.folder).as_posix() for folder, run in self.files.items()}

    def pretraining_of(self, run: Outcome) -> list[FinishedRun]:
        """The stages that trained the weights which a run starts from, earliest first."""
        if run.recipe.get("reinit") == "all":
            return []
        return [ancestor for ancestor in self.ancestors(run) if ancestor.recipe["training"]["steps"]][::-1]

    def stages(self, runs: list[FinishedRun]) -> dict[FinishedRun, int]:
        """Give each pre-training run its stage number, from 1. All get 0 if none of them continues a model."""
        staged = any("model" in run.recipe for run in runs)
        return {run: len(self.pretraining_of(run)) + 1 if staged else 0 for run in runs}

    def first_seed(self, run: Outcome) -> int:
        """The seed of a run's first stage. The study file lists this one, and later stages derive theirs from it."""
        return [*self.pretraining_of(run), run][0].recipe["training"]["seed"]

    def variants(self, runs: list[FinishedRun]) -> dict[FinishedRun, str]:
        """Label an arm's pre-training runs by stage and row length, where those tell them apart, or else with ""."""
        stages = self.stages(runs)
        lengths_by_stage = Counter(stage for stage, _ in {(stage, _row_lengths(run)) for run, stage in stages.items()})
        labels = {}
        for run, stage in stages.items():
            parts = [f"stage {stage}"] if stage else []
            if lengths_by_stage[stage] > 1:
                parts.append(_row_lengths(run))
            labels[run] = ", ".join(parts)
        return labels

    def seeds_by_variant(self, runs: list[FinishedRun]) -> dict[str, list[FinishedRun]]:
        """Group an arm's pre-training runs by their label in `variants`, so that a group differs only in its seeds."""
        groups: dict[str, list[FinishedRun]] = {}
        for run, variant in self.variants(runs).items():
            groups.setdefault(variant, []).append(run)
        return groups

    def languages_of(self, row: Row, task: str) -> list[list[FinishedRun]]:
        """For each independent repeat, its stages of pre-training on a language, without intermediate tasks."""
        lineages = (self.pretraining_of(runs[0]) for runs in self.repeats(row, self.trained_on(task)).values())
        return [stages for runs in lineages if (stages := [run for run in runs if "corpus" in run.recipe])]

    def _missed_rule(self, row: Row, task: str) -> bool:
        """Whether any stage of any seed failed to learn the rule of its language.

        One is enough, because the arm's mean includes it, and dropping that seed would be picking the best runs.
        """
        lineages = self.languages_of(row, task)
        lineages += [
            stages for run in row.finished(self.trained_on(task)).values() for stages in self._donor_stages(run)
        ]
        return any(
            missed_its_rule(run.recipe, run.result) for runs in lineages for run in runs if "corpus" in run.recipe
        )

    # The rows of the report, and their fine-tuning runs

    @cached_property
    def rows(self) -> list[Row]:
        """One row for each arm and fine-tuning mode, in the order of the study file."""
        cells: dict[str, dict[str, list[Json]]] = {arm["name"]: {} for arm in self.arms}
        for cell in self.plan["cells"]:
            cells[cell["arm"]].setdefault(cell["mode"], []).append(cell)
        rows = []
        for arm in self.arms:
            by_mode = cells[arm["name"]]
            for mode, row_cells in by_mode.items():
                title = arm["name"] if len(by_mode) == 1 else f"{arm['name']}, {mode}"
                runs = {
                    cell["task"]: {seeds: self.open(path) for seeds, path in _paths_by_seeds(cell).items()}
                    for cell in row_cells
                }
                diverged = {cell["task"]: self._diverged_seeds(arm, cell, row_cells) for cell in row_cells}
                trials = {cell["task"]: cell["trials"] for cell in row_cells}
                rows.append(Row(arm, mode, title, runs, diverged, trials))
        return rows

    def _diverged_seeds(self, arm: Json, cell: Json, row_cells: list[Json]) -> set[Seeds]:
        """Find the runs of a cell that are unfinished because they, their pre-training or all their trials diverged."""
        if not self.diverged:
            return set()
        training_cell = next(other for other in row_cells if other["task"] == self.trained_on(cell["task"]))
        in_finetuning = {seeds for seeds, path in _paths_by_seeds(training_cell).items() if path in self.diverged}
        all_trials = bool(training_cell["trials"]) and self.diverged.issuperset(training_cell["trials"])
        # The plan does not say which arm a run on an intermediate task (stored under taught/) belongs to.
        # So one that diverged counts for every arm that lacks a run with its seed.
        stages = [self.folder / path for path in self.diverged if path in arm["pretrain"] or "taught/" in path]
        in_pretraining = {self.first_seed(Outcome(folder, self.files[folder]["recipe"], {})) for folder in stages}
        return {
            seeds
            for seeds, path in _paths_by_seeds(cell).items()
            if not self.open(path) and (seeds in in_finetuning or seeds[0] in in_pretraining or all_trials)
        }

    def control_of(self, row: Row) -> Row | None:
        """The row of the control that the arm names, or else of scratch. A row in the same mode is preferred."""
        name = row.arm["control"] or next((arm["name"] for arm in self.arms if arm["scratch"]), None)
        controls = [other for other in self.rows if other.arm["name"] == name]
        if name == row.arm["name"] or not controls:
            return None
        return next((other for other in controls if other.mode == row.mode), controls[0])

    def trial_scores(self, row: Row, task: str) -> dict[float, float | str | None]:
        """Each learning rate's score on held-out training rows. It may be None (undefined) or `DIVERGED`."""
        metric = self._task(task)["metrics"][0]
        scores: dict[float, float | str | None] = {}
        for path in row.trials.get(task, ()):
            if run := self.open(path):
                scores[run.recipe["training"]["lr"]] = run.result["metrics"]["holdout"][metric]
            elif path in self.diverged:
                scores[self.files[self.folder / path]["recipe"]["training"]["lr"]] = DIVERGED
        return scores

    def overlaps(self, task: Json, split: str) -> list[float]:
        """The share of a split's rows that overlap the training rows, as each run measured it, in rising order."""
        runs = [self.open(task["baselines"]), *self.runs_on(task["name"])]
        return sorted(run.result["overlap"][split] for run in runs if run and split in run.result.get("overlap", {}))

    # Independent repeats, which the intervals rest on

    def is_pretrained(self, row: Row, task: str) -> bool:
        """Whether the row's runs start from weights that this study pre-trained."""
        return any(
            pretrain_seed is not None and run.recipe.get("reinit") != "all"
            for (pretrain_seed, _), run in row.finished(self.trained_on(task)).items()
        )

    def repeats(self, row: Row, task: str) -> dict[int, list[FinishedRun]]:
        """Group finished runs into independent repeats: by pre-training seed if any, else by fine-tuning seed."""
        repeats: dict[int, list[FinishedRun]] = {}
        pretrained = self.is_pretrained(row, task)
        for (pretrain_seed, finetune_seed), run in row.finished(task).items():
            seed = pretrain_seed if pretrained and pretrain_seed is not None else finetune_seed
            repeats.setdefault(seed, []).append(run)
        return repeats

    def pairing_group(self, row: Row, task: str) -> Hashable:
        """A key that is equal for all scores whose repeats are paired by seed."""
        return self._related_arms[row.arm["name"]], self.is_pretrained(row, task)

    @cached_property
    def _related_arms(self) -> dict[str, frozenset[str]]:
        """For each arm, itself and the arms that start from the same weights or continue the same first stage."""
        arms_by_start: dict[Hashable, set[str]] = {}
        task_names = [task["name"] for task in self.trained_tasks]
        for row in self.rows:
            for task in task_names:
                for run in row.finished(task).values():
                    stages = self.pretraining_of(run)
                    start = stages[0].folder if stages else (run.recipe["model"], run.recipe["reinit"])
                    for each in (start, *(stages[0].folder for stages in self._donor_stages(run))):
                        arms_by_start.setdefault(each, set()).add(row.arm["name"])
        related = {arm["name"]: frozenset([arm["name"]]) for arm in self.arms}
        for names in arms_by_start.values():
            joined = frozenset[str]().union(*(related[name] for name in names))
            related |= dict.fromkeys(joined, joined)
        return related


def _paths_by_seeds(cell: Json) -> dict[Seeds, str]:
    return {(pretrain_seed, finetune_seed): path for pretrain_seed, finetune_seed, path in cell["runs"]}


def _row_lengths(run: FinishedRun) -> str:
    parameters = run.recipe["corpus"]["parameters"]
    shortest, longest = parameters["min_length"], parameters["max_length"]
    return f"rows of {longest:,}" if shortest == longest else f"rows of {shortest:,} to {longest:,}"


def recover_plan(folder: Path, run: Json) -> Json:
    """Rebuild the plan of a study stored by version 0.1, which kept none, from its recipe and `results.csv`."""
    require((folder / "results.csv").is_file(), f"{folder} has no results yet. Run its `prelingual study` again.")
    runs_by_cell: dict[tuple[str, str], dict[str, list[object]]] = {}
    with open_text(folder / "results.csv") as file:
        for line in csv.DictReader(file):
            seeds = [int(line["pretrain_seed"]) if line["pretrain_seed"] else None, int(line["finetune_seed"])]
            runs_by_cell.setdefault((line["arm"], line["task"]), {})[line["run"]] = [*seeds, line["run"]]
    children = {path: child for path in run["children"] if (child := read_run(folder / path))}
    arms, cells = [], []
    for arm, identities in run["recipe"]["arms"].items():
        parents, scratch = set(), False
        for key, identity in identities.items():
            task, _, mode = key.rpartition(" ")
            runs = runs_by_cell.get((escape_formula(arm), task), {})
            scratch = identity["finetune"]["reinit"] == "all" and "corpus" in identity["start"]
            parents |= {children[path]["inputs"]["parent"] for path in runs}
            starts = {_starting_point(children[path]) for path in runs}
            trials = [
                path
                for path, child in children.items()
                if path.startswith("trials/") and _starting_point(child) in starts and len(identity["rates"]) > 1
            ]
            cells.append({"arm": arm, "task": task, "mode": mode, "runs": list(runs.values()), "trials": trials})
        pretrain = [path for path, child in children.items() if child["id"] in parents and not scratch]
        arms.append(
            {"name": arm, "scratch": scratch, "control": None, "published": arm, "pretrain": pretrain, "probes": []}
        )
    return {
        "title": Path(run["inputs"]["study"]).stem,
        "paper": None,
        "left_out": [],
        "contrasts": {},
        "tasks": [_recover_task(name) for name in dict.fromkeys(cell["task"] for cell in cells)],
        "arms": arms,
        "cells": cells,
        "titles": {},
    }


def _starting_point(run: Json) -> tuple[str, str, str | None]:
    """What a fine-tuning run has in common with the trials that chose its learning rate."""
    recipe = run["recipe"]
    return recipe["model"], recipe["task"]["name"], recipe["reinit"]


def _recover_task(name: str) -> Json:
    kind = TASKS[parse_name(name).base]
    described = {"metrics": kind.metrics, "splits": kind.scored, "whole": dict(kind.rows)}
    return {"name": name, "task": kind.name, "config": "default", **described, "tests": None, "baselines": None}
