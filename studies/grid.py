"""From a study file to its jobs. Everything is checked here, before any of them starts."""

from dataclasses import asdict, dataclass
from itertools import product
from pathlib import Path

from prelingual.datasets_scripts.layout import POSITIONS
from prelingual.datasets_scripts.tasks import find_task
from prelingual.datasets_scripts.tasks.base import Task
from prelingual.errors import require
from prelingual.runs import Json
from prelingual.studies.design import Arm, Design
from prelingual.studies.jobs import STAGES, Job, Work
from prelingual.studies.starts import (
    Input,
    folder_for,
    given_model,
    planned_reference,
    pretrained_model,
    stored_reference,
)
from prelingual.studies.toml_files import within
from prelingual.training.config import FinetuneConfig
from prelingual.training.presets import PRESETS
from prelingual.training.trackers import check_trackers

TRIAL_SEED = 0  # fixed, so that adding seeds to a study never changes its rates

Seeds = tuple[int | None, int]
"""Of pre-training, which scratch and given models have none of, and of fine-tuning."""


@dataclass(frozen=True)
class TaskInput:
    name: str
    task: Task
    data: Path | None
    identity: Json
    train_rows: int


@dataclass(frozen=True)
class Cell:
    """One line of the report."""

    arm: Arm
    task: TaskInput
    mode: str
    runs: dict[Seeds, Job]
    identity: Json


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
        self.cells = []
        for task in self.tasks:
            reference = self._finetuning_reference(task)
            for arm in design.arms:
                with within(f"arms.{arm.name}"):
                    self.cells += [self._cell(arm, task, mode, reference) for mode in arm.modes]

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
            return {None: given_model(arm.model, self.fetch)}
        seeds: list[int | None] = [None] if arm.is_scratch else [*self.design.pretrain_seeds]
        return {seed: pretrained_model(arm, seed or 0, self.design.preset, self.reference, self.out) for seed in seeds}

    def _finetuning_reference(self, task: TaskInput) -> Input | None:
        """One for all our own arms, so that they differ in their weights alone."""
        sizes = [model.vocab_size for models in self.models.values() for model in models.values() if model.vocab_size]
        if task.task.symbolic or not sizes:
            return None
        return self.reference or planned_reference({"task": task.name, "vocab_size": min(sizes)}, self.out, self.data)

    def _cell(self, arm: Arm, task: TaskInput, mode: str, reference: Input | None) -> Cell:
        models = self.models[arm.name]
        first = next(iter(models.values()))
        if first.vocab_size:
            needed = reference.vocab_size if reference else task.identity["vocab_size"]
            require(
                first.vocab_size >= (needed or 0),
                f"Its model has {first.vocab_size:,} embedding rows, but {task.name} is read with {needed:,} tokens.",
            )
        else:
            reference = None
            require(not (task.task.symbolic and self.fetch), f"{task.name} needs a model made by `pretrain`.")

        if task.task.symbolic:  # never cut
            longest, limit = task.task.longest_row, arm.finetune.get("max_length", POSITIONS)
            require(longest <= limit, f"Rows of {task.name} do not fit in {limit} tokens: they have up to {longest}.")

        def finetune(stage: str, title: str, model: Input, flags: Json, trials: dict[float, Job]) -> Job:
            flags = {**arm.finetune, **flags, "model": model.location, "task": task.name, "data": task.data}
            flags |= {"mode": mode, "reference": reference and reference.location}
            if arm.is_scratch:
                flags["reinit"] = "all"  # so that each seed draws its own weights
            identity = {
                **_settings(flags, model, task),
                "model": model.identity,
                "reference": reference and reference.identity,
                "trials": [trial.folder.name for trial in trials.values()],
            }
            start = Path(model.location).name.rpartition("-")[0] if model.jobs else "model"
            folder = folder_for(self.out, stage, f"{task.task.name} {start} {flags['seed']}", identity)
            needs = (*model.jobs, *(reference.jobs if reference else ()))
            title = f"{arm.name} on {task.name}, {title}"
            preset = PRESETS[model.preset]
            tokens = identity["batch_size"] * task.task.typical_tokens
            work = Work(
                preset.architecture, model.vocab_size or preset.language["vocab_size"], identity["steps"], tokens
            )
            return Job(stage, title, folder, flags, needs, trials, task.task.metrics[0], work)

        trial = {"holdout": arm.holdout, "seed": TRIAL_SEED}
        trials = {
            lr: finetune("trials", f"trying lr {lr:g}", first, {**trial, "lr": lr}, {})
            for lr in (arm.rates if len(arm.rates) > 1 else ())
        }
        fixed = {"lr": arm.rates[0]} if len(arm.rates) == 1 else {}
        runs = {}
        for before, after in product(models, self.design.finetune_seeds):
            seeds = f"seed {after}" if before is None else f"seeds {before} and {after}"
            runs[before, after] = finetune("finetune", seeds, models[before], {**fixed, "seed": after}, trials)
        settings = _settings(next(iter(runs.values())).flags, first, task)
        identity = {"start": first.identity, "finetune": settings, "rates": arm.rates, "holdout": arm.holdout}
        return Cell(arm, task, mode, runs, _without_seeds(identity))


def _settings(flags: Json, model: Input, task: TaskInput) -> Json:
    """All that decides a fine-tuning run, besides its model and tokenizer."""
    config = FinetuneConfig(**flags)
    require(not model.jobs or (config.max_length or 0) <= POSITIONS, f"max_length is above the model's {POSITIONS}.")
    check_trackers(config.track)
    training = PRESETS[config.preset or model.preset].finetuning_for(config, task.train_rows)
    chosen = {name: getattr(config, name) for name in ("mode", "reinit", "max_length", "holdout")}
    return {**asdict(training), **chosen, "task": task.identity}


def _without_seeds(settings: Json) -> Json:
    kept = {key: value for key, value in settings.items() if key != "seed"}
    return {key: _without_seeds(value) if isinstance(value, dict) else value for key, value in kept.items()}
