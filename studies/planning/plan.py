"""From a study file to its jobs. Everything is checked here, before any of them starts."""

from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from prelingual.datasets_scripts.config import PAPER_VOCAB_SIZE
from prelingual.errors import require
from prelingual.runs import Json
from prelingual.studies.planning.finetuning_runs import Cell, FineTuning
from prelingual.studies.planning.folders import RunFolders
from prelingual.studies.planning.inputs import Input, given_model, planned_reference, stored_reference
from prelingual.studies.planning.jobs import Job
from prelingual.studies.planning.pretraining_runs import PreTraining
from prelingual.studies.planning.probe_runs import plan_probes
from prelingual.studies.planning.stage_corpora import Corpora, ScoredText
from prelingual.studies.planning.study_tasks import StudyTask, assign, baselines_job, task_flags
from prelingual.studies.spec.data_sources import DataSources
from prelingual.studies.spec.keys import within
from prelingual.studies.spec.study_file import Arm, StudyFile
from prelingual.training.recipes.presets import PRESETS

Models = dict[int | None, Input]
"""By pre-training seed."""


class Plan:
    def __init__(self, design: StudyFile, out: Path, sources: DataSources, fetch: bool) -> None:
        """With `fetch`, what comes from the Hub is downloaded and checked too."""
        self.design, self.out, self.sources, self.fetch = design, out, sources, fetch
        self.tasks = [assign(entry, sources, fetch) for entry in design.tasks]
        with within("reference"):
            self.reference = self._reference()
        self._given = cache(partial(given_model, fetch=fetch))
        self.folders = RunFolders(out)
        self._plan()
        if self.folders.must_plan_again():
            self._plan()
        sources.check_all_used()

    def _plan(self) -> None:
        design, folders = self.design, self.folders
        self.models: dict[str, Models] = {}
        self._for_task: dict[tuple[str, str], Models] = {}
        for arm in design.arms:
            with within(f"arms.{arm.name}"):
                self.models[arm.name] = self._models(arm, {})
                for task in self.tasks:
                    if task.pretrain and task.name in arm.tasks:
                        self._for_task[arm.name, task.name] = self._models(arm, task.pretrain)
        self.cells: list[Cell] = []
        self.baselines: dict[str, Job] = {}
        for task in sorted(self.tasks, key=lambda task: bool(task.task.trained_on)):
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
            if not task.task.models_language:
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
        if (name := task.task.trained_on) is None:
            return task
        taught = [other for other in self.tasks if other.task.name == name]
        require(len(taught) == 1, f"{task.name} tests the models of {name}, so tasks must list {name} once.")
        return taught[0]

    def _reference(self) -> Input | None:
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
        given = self._given(arm.model) if arm.model else None
        if given and not arm.stages:
            foreign = self.fetch and given.vocab_size is None
            for task in (task for task in self.tasks if task.name in arm.tasks and not task.task.alphabet):
                ours_alone = task.task.symbolic or task.task.models_language
                require(not (foreign and ours_alone), f"{task.name} needs a model made by `pretrain`.")
            return {None: given}
        if given and not (self.fetch or given.vocab_size):  # a dry run has not seen a Hub model
            given = replace(given, vocab_size=self.reference.vocab_size if self.reference else PAPER_VOCAB_SIZE)
        seeds: list[int | None] = [None] if arm.is_scratch else [*self.design.pretrain_seeds]
        corpora = Corpora(self.reference, self.sources, self.folders, self._scored_texts(arm))
        planner = PreTraining(self.design.preset, corpora, self.folders)
        return {seed: planner.model(arm, seed or 0, for_task, given) for seed in seeds}

    def _scored_texts(self, arm: Arm) -> list[ScoredText]:
        found = []
        for task in (task for task in self.tasks if task.task.models_language and task.name in arm.tasks):
            settings = self.design.settings(task.finetune, arm.finetune)
            trial = settings.get("train_rows"), settings["holdout"]
            found.append(ScoredText(task, trial if len(settings["lr"]) > 1 else None))
        return found

    def _cells(self, task: StudyTask) -> list[Cell]:
        cells, shared = [], self._finetuning_reference(task)
        if task.task.models_language:
            self._require_comparable(task)
        for arm in (arm for arm in self.design.arms if task.name in arm.tasks):
            models = self.models_for(arm, task)
            reference = shared if next(iter(models.values())).vocab_size else None
            with within(f"arms.{arm.name}"):
                for mode in arm.modes:
                    settings = self.design.settings(task.finetune, arm.finetune, {"mode": mode})
                    cells.append(
                        FineTuning(arm, task, settings, reference, self.folders).cell(models, arm.finetune_seeds)
                    )
        return cells

    def _require_comparable(self, task: StudyTask) -> None:
        """Losses compare only where the same tokens are predicted."""
        found = set()
        for arm in (arm for arm in self.design.arms if task.name in arm.tasks):
            model, settings = (
                next(iter(self.models_for(arm, task).values())),
                self.design.settings(task.finetune, arm.finetune),
            )
            usual = PRESETS[settings.get("preset", model.preset)].language["max_length"] + 2
            found.add(f"{model.kind[1]} on rows of {settings.get('max_length', usual)}")
        require(len(found) < 2, f"The losses of {task.name} would not compare: {' and '.join(sorted(found))}.")

    def _finetuning_reference(self, task: StudyTask) -> Input | None:
        """One for all our own arms, so that they differ in their weights alone."""
        sizes = [model.vocab_size for models in self.models.values() for model in models.values() if model.vocab_size]
        if task.task.symbolic or not sizes:
            return None
        return self.reference or planned_reference({**task.flags, "vocab_size": min(sizes)}, self.out)


def plan_of(grid: Plan, left_out: list[str]) -> Json:
    design = grid.design

    def place(job: Job) -> str:
        return job.folder.relative_to(grid.out).as_posix()

    def pretrained(arm: Arm) -> list[str]:
        used = [grid.models_for(arm, task) for task in grid.tasks if task.name in arm.tasks]
        jobs = [job for models in used for model in models.values() for job in model.jobs]
        return list({place(job): None for job in jobs if job.stage == "pretrain" and job.title != "pretrain scratch"})

    tasks = [
        {
            "name": task.name,
            "task": task.task.name,
            "config": task.task.config,
            "metrics": task.task.metrics,
            "splits": task.task.scored,
            "whole": {} if task.task.models_language else dict(task.task.rows),
            "selects": task.task.selects,
            "tests": grid.teacher_of(task).name if task.task.trained_on else None,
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
