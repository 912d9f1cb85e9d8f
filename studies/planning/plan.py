"""From a study file to its jobs. Everything is checked here, before any of them starts."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from prelingual.datasets_scripts.config import PAPER_VOCAB_SIZE
from prelingual.datasets_scripts.tasks.base import ChallengeSet, LabelledTask
from prelingual.datasets_scripts.tasks.language_modeling import LanguageModeling
from prelingual.datasets_scripts.tasks.symbols import Symbolic
from prelingual.errors import require
from prelingual.runs import Json
from prelingual.studies.planning.finetuning_runs import Cell, CellPlanner
from prelingual.studies.planning.folders import RunFolders
from prelingual.studies.planning.inputs import (
    PlannedData,
    PlannedModel,
    external_model,
    planned_reference,
    stored_reference,
)
from prelingual.studies.planning.jobs import Job
from prelingual.studies.planning.pretraining_runs import PretrainingPlanner
from prelingual.studies.planning.probe_runs import plan_probes
from prelingual.studies.planning.stage_corpora import Corpora, ScoredText
from prelingual.studies.planning.study_tasks import StudyTask, baselines_job, plan_task, task_flags
from prelingual.studies.spec.data_sources import DataSources
from prelingual.studies.spec.keys import within
from prelingual.studies.spec.study_file import Arm, StudyFile
from prelingual.training.recipes.presets import PRESETS

Models = dict[int | None, PlannedModel]
"""By pre-training seed."""


class Plan:
    def __init__(
        self, design: StudyFile, out: Path, sources: DataSources, fetch: bool, read_tasks: bool = True
    ) -> None:
        """With `fetch`, what comes from the Hub is downloaded and checked too.

        Without `read_tasks` no task's rows are read, so only the jobs up to pre-training have their true folders.
        """
        self.design, self.out, self.sources, self.fetch = design, out, sources, fetch
        self.tasks = [plan_task(entry, sources, fetch, read_tasks) for entry in design.tasks]
        with within("reference"):
            self.reference = self._reference()
        self._external_model = cache(partial(external_model, fetch=fetch))
        self.folders = RunFolders(out)
        self._plan()
        if self.folders.must_plan_again():
            self._plan()
        sources.check_all_used()

    def _plan(self) -> None:
        design, folders = self.design, self.folders
        self.models: dict[str, Models] = {}
        self.passages_left_out: dict[Path, Callable[[], list[str]]] = {}
        self._for_task: dict[tuple[str, str], Models] = {}
        for arm in design.arms:
            with within(f"arms.{arm.name}"):
                self.models[arm.name] = self._models(arm, {})
                for task in self.tasks:
                    if task.pretrain and task.name in arm.tasks:
                        self._for_task[arm.name, task.name] = self._models(arm, task.pretrain)
        self.cells: list[Cell] = []
        self.baselines: dict[str, Job] = {}
        for task in sorted(self.tasks, key=lambda task: isinstance(task.task, ChallengeSet)):
            taught = self.teacher_of(task)
            self.cells += (
                self._cells(task)
                if taught is task
                else [
                    cell.challenged(task, folders)
                    for cell in self.cells
                    if cell.task is taught and task.name in cell.arm.tasks
                ]
            )
            if isinstance(task.task, LabelledTask):
                self.baselines[task.name] = baselines_job(
                    task, taught, design.settings(taught.finetune).get("train_rows"), folders
                )
        with within("probe"):
            self.probes = plan_probes(design, self.models, self.reference, self.sources, self.out, self.fetch)

    @property
    def jobs(self) -> list[Job]:
        """Each once, stage by stage."""
        runs = [run for cell in self.cells for run in cell.runs.values()]
        runs += [*self.baselines.values(), *(job for jobs in self.probes.values() for job in jobs)]
        unique = {job.folder: job for run in runs for job in (*run.prerequisites, run)}
        return sorted(unique.values(), key=lambda job: job.turn)

    @property
    def recipe(self) -> Json:
        """What may not change under an arm's name. Arms, tasks and seeds may come and go."""
        arms: Json = {arm.name: {} for arm in self.design.arms}
        for cell in self.cells:
            arms[cell.arm.name][f"{cell.task.name} {cell.mode}"] = cell.identity
        return {"reference": self.reference and self.reference.identity, "arms": arms}

    def models_for(self, arm: Arm, task: StudyTask) -> Models:
        return self._for_task.get((arm.name, task.name), self.models[arm.name])

    def teacher_of(self, task: StudyTask) -> StudyTask:
        """The task that its models are fine-tuned on."""
        if not isinstance(task.task, ChallengeSet):
            return task
        name = task.task.trained_on
        taught = [other for other in self.tasks if other.task.name == name]
        require(len(taught) == 1, f"{task.name} tests the models of {name}, so tasks must list {name} once.")
        return taught[0]

    def _reference(self) -> PlannedData | None:
        asked = self.design.reference
        if not isinstance(asked, dict):
            return stored_reference(asked) if asked else None
        flags = {"vocab_size": PRESETS[self.design.preset].language["vocab_size"], **asked}
        if "task" in flags:
            listed = next((task.flags for task in self.tasks if task.name == flags["task"]), None)
            flags |= listed or task_flags(flags["task"], {"task": flags["task"]}, self.sources)
        if "corpus" in flags:
            flags["corpus"], flags["config"] = self.sources.text(flags["corpus"], flags.get("config"))
        return planned_reference(flags, self.out)

    def _models(self, arm: Arm, for_task: Json) -> Models:
        external = self._external_model(arm.model) if arm.model else None
        if external and not arm.stages:
            return {None: external}
        if external and external.is_guessed:  # it must be one of ours, or the real run will say so
            size = self.reference.vocab_size if self.reference else PAPER_VOCAB_SIZE
            external = replace(
                external, description=replace(external.description, vocab_size=size, has_ranked_ids=True)
            )
        seeds: list[int | None] = [None] if arm.is_scratch else [*self.design.pretrain_seeds]
        corpora = Corpora(self.reference, self.sources, self.folders, self._scored_texts(arm), self.passages_left_out)
        planner = PretrainingPlanner(self.design.preset, corpora, self.folders)
        return {seed: planner.model(arm, seed or 0, for_task, external) for seed in seeds}

    def _scored_texts(self, arm: Arm) -> list[ScoredText]:
        found = []
        for task in (task for task in self.tasks if isinstance(task.task, LanguageModeling) and task.name in arm.tasks):
            settings = self.design.settings(task.finetune, arm.finetune)
            trial = settings.get("train_rows"), settings["holdout"]
            found.append(ScoredText(task, trial if len(settings["lr"]) > 1 else None))
        return found

    def _cells(self, task: StudyTask) -> list[Cell]:
        cells, shared = [], self._finetuning_reference(task)
        for arm in (arm for arm in self.design.arms if task.name in arm.tasks):
            models = self.models_for(arm, task)
            reference = shared if next(iter(models.values())).has_ranked_ids else None
            with within(f"arms.{arm.name}"):
                for mode in arm.modes:
                    settings = self.design.settings(task.finetune, arm.finetune, {"mode": mode})
                    cells.append(
                        CellPlanner(arm, task, settings, reference, self.folders).cell(models, arm.finetune_seeds)
                    )
        if isinstance(task.task, LanguageModeling):
            found = sorted({cell.predicted for cell in cells})
            require(len(found) < 2, f"The losses of {task.name} would not compare: {' and '.join(found)}.")
        return cells

    def _finetuning_reference(self, task: StudyTask) -> PlannedData | None:
        """One for all our own arms, so that they differ in their weights alone."""
        models = [model for by_seed in self.models.values() for model in by_seed.values()]
        sizes = [model.description.vocab_size for model in models if model.has_ranked_ids]
        if isinstance(task.task, Symbolic) or not sizes:
            return None
        return self.reference or planned_reference({**task.flags, "vocab_size": min(sizes)}, self.out)


def plan_of(grid: Plan, left_out: list[str]) -> Json:
    design = grid.design

    def place(job: Job) -> str:
        return job.folder.relative_to(grid.out).as_posix()

    def pretrained(arm: Arm) -> list[str]:
        used = [grid.models_for(arm, task) for task in grid.tasks if task.name in arm.tasks]
        jobs = [job for models in used for model in models.values() for job in model.jobs]
        return list({place(job): None for job in jobs if job.stage == "pretrain" and not job.is_untrained})

    tasks = [
        {
            "name": task.name,
            "task": task.task.name,
            "config": task.task.config,
            "metrics": task.task.metrics,
            "splits": task.task.scored,
            "whole": {} if isinstance(task.task, LanguageModeling) else dict(task.task.rows),
            "selects": task.task.selects_checkpoint,
            "tests": grid.teacher_of(task).name if isinstance(task.task, ChallengeSet) else None,
            "baselines": place(grid.baselines[task.name]) if task.name in grid.baselines else None,
        }
        for task in grid.tasks
    ]
    arms = [
        {
            "name": arm.name,
            "scratch": arm.is_scratch,
            "control": arm.control,
            "published": arm.published,
            "pretrain": pretrained(arm) if arm.stages else [],
            "probes": [place(job) for job in grid.probes.get(arm.name, ())],
        }
        for arm in design.arms
    ]
    cells = [
        {
            "arm": cell.arm.name,
            "task": cell.task.name,
            "mode": cell.mode,
            "runs": [[*seeds, place(job)] for seeds, job in cell.runs.items()],
            "trials": [place(trial) for trial in next(iter(cell.runs.values())).trials.values()],
        }
        for cell in grid.cells
    ]
    titles = {place(job): job.title for job in grid.jobs}
    about = {"title": design.path.stem, "paper": design.paper, "left_out": left_out, "contrasts": design.contrasts}
    return {**about, "tasks": tasks, "arms": arms, "cells": cells, "titles": titles}
