"""A cell of the grid: one arm on one task. Its trials of learning rates, and a run for each pair of seeds."""

from dataclasses import asdict, dataclass
from itertools import product
from pathlib import Path

from prelingual.datasets_scripts.layout import POSITIONS
from prelingual.datasets_scripts.tasks.base import Task
from prelingual.errors import require
from prelingual.runs import Json
from prelingual.studies.design import Arm
from prelingual.studies.jobs import Job, Work
from prelingual.studies.starts import Input, folder_for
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


class Cell:
    def __init__(
        self,
        arm: Arm,
        task: TaskInput,
        mode: str,
        models: dict[int | None, Input],
        reference: Input | None,
        seeds: list[int],
        out: Path,
    ) -> None:
        first = next(iter(models.values()))
        self.arm, self.task, self.mode, self.out = arm, task, mode, out
        self.reference = reference if first.vocab_size else None
        self._check(first)

        trial = {"holdout": arm.holdout, "seed": TRIAL_SEED}
        tried, fixed = (arm.rates, None) if len(arm.rates) != 1 else ([], arm.rates[0])
        trials = {lr: self._job("trials", f"trying lr {lr:g}", first, {**trial, "lr": lr}, {}) for lr in tried}
        self.runs: dict[Seeds, Job] = {}
        for before, after in product(models, seeds):
            title = f"seed {after}" if before is None else f"seeds {before} and {after}"
            self.runs[before, after] = self._job(
                "finetune", title, models[before], {"lr": fixed, "seed": after}, trials
            )

        self.first_run = next(iter(self.runs.values()))
        settings = self._settings(self.first_run.flags, first)
        self.identity = _without_seeds(
            {"start": first.identity, "finetune": settings, "rates": arm.rates, "holdout": arm.holdout}
        )

    def _check(self, model: Input) -> None:
        name, task = self.task.name, self.task.task
        limit = self.arm.finetune.get("max_length", POSITIONS)
        require(not model.jobs or limit <= POSITIONS, f"max_length is above the model's {POSITIONS}.")
        require(task.longest_row <= limit, f"Rows of {name} do not fit in {limit} tokens, and may not be cut.")
        check_trackers(self.arm.finetune.get("track", ()))
        if model.vocab_size:
            needed = self.reference.vocab_size if self.reference else self.task.identity["vocab_size"]
            require(
                model.vocab_size >= (needed or 0),
                f"Its model has {model.vocab_size:,} embedding rows, but {name} is read with {needed:,} tokens.",
            )

    def _job(self, stage: str, title: str, model: Input, own: Json, trials: dict[float, Job]) -> Job:
        arm, task, reference = self.arm, self.task, self.reference
        flags = {**arm.finetune, **own, "model": model.location, "task": task.name, "data": task.data}
        flags |= {"mode": self.mode, "reference": reference and reference.location}
        if arm.is_scratch:
            flags["reinit"] = "all"  # so that each seed draws its own weights
        identity = {
            **self._settings(flags, model),
            "model": model.identity,
            "reference": reference and reference.identity,
            "trials": [trial.folder.name for trial in trials.values()],
        }
        start = Path(model.location).name.rpartition("-")[0] if model.jobs else "model"
        preset, tokens = PRESETS[model.preset], identity["batch_size"] * task.task.typical_tokens
        return Job(
            stage,
            f"{arm.name} on {task.name}, {title}",
            folder_for(self.out, stage, f"{task.task.name} {start} {flags['seed']}", identity),
            flags,
            needs=(*model.jobs, *(reference.jobs if reference else ())),
            trials=trials,
            metric=task.task.metrics[0],
            work=Work(
                preset.architecture, model.vocab_size or preset.language["vocab_size"], identity["steps"], tokens
            ),
        )

    def _settings(self, flags: Json, model: Input) -> Json:
        """All that decides a fine-tuning run, besides its model and tokenizer."""
        config = FinetuneConfig(**flags)
        training = PRESETS[config.preset or model.preset].finetuning_for(config, self.task.train_rows)
        chosen = {name: getattr(config, name) for name in ("mode", "reinit", "max_length", "holdout")}
        return {**asdict(training), **chosen, "task": self.task.identity}


def _without_seeds(settings: Json) -> Json:
    kept = {key: value for key, value in settings.items() if key != "seed"}
    return {key: _without_seeds(value) if isinstance(value, dict) else value for key, value in kept.items()}
