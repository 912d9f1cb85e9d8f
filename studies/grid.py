"""From a study file to its jobs. Everything is checked here, before any of them starts."""

from dataclasses import asdict
from pathlib import Path

from prelingual.datasets_scripts.tasks import find_task
from prelingual.errors import require
from prelingual.runs import Json
from prelingual.studies.cells import Cell, TaskInput
from prelingual.studies.design import Arm, Design
from prelingual.studies.jobs import STAGES, Job
from prelingual.studies.starts import (
    Input,
    given_model,
    planned_reference,
    pretrained_model,
    stored_reference,
)
from prelingual.studies.toml_files import within
from prelingual.training.presets import PRESETS


class Grid:
    def __init__(self, design: Design, out: Path, data: Path | None, fetch: bool) -> None:
        """With `fetch`, what comes from the Hub is downloaded and checked too."""
        self.design, self.out, self.data, self.fetch = design, out, data, fetch
        self.tasks = [self._task(name) for name in design.tasks]
        with within("reference"):
            self.reference = self._reference()
        self.models: dict[str, dict[int | None, Input]] = {}
        for arm in design.arms:
            with within(f"arms.{arm.name}"):
                self.models[arm.name] = self._models(arm)
        self.cells: list[Cell] = []
        for task in self.tasks:
            reference = self._finetuning_reference(task)
            for arm in design.arms:
                models, seeds = self.models[arm.name], design.finetune_seeds
                with within(f"arms.{arm.name}"):
                    self.cells += [Cell(arm, task, mode, models, reference, seeds, out) for mode in arm.modes]

    @property
    def jobs(self) -> list[Job]:
        """Each once, stage by stage."""
        runs = [run for cell in self.cells for run in cell.runs.values()]
        unique = {job.folder: job for run in runs for job in (*run.prerequisites, run)}
        return sorted(unique.values(), key=lambda job: list(STAGES).index(job.stage))

    @property
    def recipe(self) -> Json:
        """What may not change under an arm's name. Arms, tasks and seeds may come and go."""
        arms: Json = {arm.name: {} for arm in self.design.arms}
        for cell in self.cells:
            arms[cell.arm.name][f"{cell.task.name} {cell.mode}"] = cell.identity
        return {"reference": self.reference and self.reference.identity, "arms": arms}

    def _task(self, name: str) -> TaskInput:
        task = find_task(name)
        data = None if task.symbolic else self.data
        identity, rows = {"name": task.name, **asdict(task)}, task.rows["train"]
        local = data or task.symbolic
        if local or self.fetch:
            splits = {split: task.load(split, data).describe() for split in ("train", "validation")}
            identity, rows = identity | (splits if local else {}), splits["train"]["rows"]
        return TaskInput(name, task, data, identity, rows)

    def _reference(self) -> Input | None:
        asked = self.design.reference
        if isinstance(asked, dict):
            vocab_size = PRESETS[self.design.preset].language["vocab_size"]
            return planned_reference({"vocab_size": vocab_size, **asked}, self.out, self.data)
        return stored_reference(asked) if asked else None

    def _models(self, arm: Arm) -> dict[int | None, Input]:
        if arm.model:
            model = given_model(arm.model, self.fetch)
            foreign = self.fetch and model.vocab_size is None
            for task in self.tasks:
                require(not (foreign and task.task.symbolic), f"{task.name} needs a model made by `pretrain`.")
            return {None: model}
        seeds: list[int | None] = [None] if arm.is_scratch else [*self.design.pretrain_seeds]
        return {seed: pretrained_model(arm, seed or 0, self.design.preset, self.reference, self.out) for seed in seeds}

    def _finetuning_reference(self, task: TaskInput) -> Input | None:
        """One for all our own arms, so that they differ in their weights alone."""
        sizes = [model.vocab_size for models in self.models.values() for model in models.values() if model.vocab_size]
        if task.task.symbolic or not sizes:
            return None
        return self.reference or planned_reference({"task": task.name, "vocab_size": min(sizes)}, self.out, self.data)
