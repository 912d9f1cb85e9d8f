"""A cell of the grid: one arm on one task. Its trials of learning rates, and a run for each pair of seeds."""

from dataclasses import asdict, dataclass
from itertools import product
from pathlib import Path

from prelingual.datasets_scripts.layout import FIRST_ID, POSITIONS
from prelingual.errors import require
from prelingual.runs import Json
from prelingual.studies.assignments import Assignment
from prelingual.studies.design import Arm
from prelingual.studies.jobs import Job, Work, folder_for
from prelingual.studies.references import Input
from prelingual.training.config import FinetuneConfig
from prelingual.training.presets import PRESETS
from prelingual.training.trackers import check_trackers

TRIAL_SEED = 0  # fixed, so that adding seeds to a study never changes its rates

Seeds = tuple[int | None, int]
"""Of pre-training, which scratch and given models have none of, and of fine-tuning."""


@dataclass(frozen=True)
class Cell:
    arm: Arm
    task: Assignment
    mode: str
    runs: dict[Seeds, Job]
    identity: Json
    """What may not change under the arm's name."""

    def challenged(self, challenge: Assignment, out: Path) -> Cell:
        """The same models, scored on a challenge set."""
        runs = {}
        for seeds, trained in self.runs.items():
            identity = {"model": trained.folder.name, "task": challenge.identity}
            folder = folder_for(
                out, "evaluate", f"{challenge.task.name} {trained.folder.name.rpartition('-')[0]}", identity
            )
            tokens = challenge.task.rows["validation"] * challenge.task.typical_tokens
            title, flags = f"{trained.title}, scored on {challenge.name}", {"model": trained.folder, **challenge.flags}
            runs[seeds] = Job(
                "evaluate", title, folder, flags, (trained,), work=trained.work and trained.work.reading(tokens)
            )
        return Cell(self.arm, challenge, self.mode, runs, {"task": challenge.identity})


@dataclass(frozen=True)
class FineTuning:
    """Plans one cell."""

    arm: Arm
    task: Assignment
    settings: Json
    """Flags of `finetune`, with a list of rates as `lr`."""
    reference: Input | None
    out: Path

    def cell(self, models: dict[int | None, Input], seeds: list[int]) -> Cell:
        first, rates, holdout = next(iter(models.values())), self.settings["lr"], self.settings["holdout"]
        self._check(first)
        tried, fixed = (rates, None) if len(rates) != 1 else ([], rates[0])
        trials = {
            lr: self._job("trials", f"trying lr {lr:g}", first, {"seed": TRIAL_SEED, "lr": lr}, {}) for lr in tried
        }
        runs: dict[Seeds, Job] = {}
        for before, after in product(models, seeds):
            title = f"seed {after}" if before is None else f"seeds {before} and {after}"
            runs[before, after] = self._job(
                "finetune", title, models[before], {"lr": fixed, "seed": after, "holdout": None}, trials
            )
        decisive = self._decisive(next(iter(runs.values())).flags, first)
        identity = {"start": first.identity, "finetune": decisive, "rates": rates, "holdout": holdout}
        return Cell(self.arm, self.task, self.settings["mode"], runs, _without_seeds(identity))

    def _check(self, model: Input) -> None:
        name, task = self.task.name, self.task.task
        limit = self.settings.get("max_length", POSITIONS)
        if model.jobs and not task.alphabet:
            require(limit <= model.positions, f"max_length is above the model's {model.positions}.")
        require(
            task.selects or "validate_every" not in self.settings,
            f"{name} has no split for validate_every to choose by.",
        )
        require(task.longest_row <= limit, f"Rows of {name} do not fit in {limit} tokens, and may not be cut.")
        if self.settings.get("both_orders"):
            task.require_symmetric()
        check_trackers(self.settings.get("track", ()))
        if model.vocab_size:
            needed = (
                self.reference.vocab_size
                if self.reference
                else self.task.identity.get("vocab_size", FIRST_ID + len(task.alphabet))
            )
            require(
                model.vocab_size >= (needed or 0),
                f"Its model has {model.vocab_size:,} embedding rows, but {name} is read with {needed:,} tokens.",
            )

    def _job(self, stage: str, title: str, model: Input, own: Json, trials: dict[float, Job]) -> Job:
        arm, task, reference = self.arm, self.task, self.reference
        flags = {
            **self.settings,
            **own,
            "model": model.location,
            **task.flags,
            "reference": reference and reference.location,
        }
        if arm.is_scratch:
            flags["reinit"] = "all"  # so that each seed draws its own weights
        identity = {
            **self._decisive(flags, model),
            "model": model.identity,
            "reference": reference and reference.identity,
            "trials": [trial.folder.name for trial in trials.values()],
        }
        mode = f", {flags['mode']}" if len(arm.modes) > 1 else ""
        start = Path(model.location).name.rpartition("-")[0] if model.jobs else "model"
        preset, tokens = PRESETS[model.preset], identity["batch_size"] * task.task.typical_tokens
        scored = task.task.models_language * model.scored
        sizes: Json = model.architecture or {**preset.architecture, "vocab_size": model.vocab_size}
        return Job(
            stage,
            f"{arm.name} on {task.name}{mode}, {title}",
            folder_for(self.out, stage, f"{task.task.name} {start} {flags['seed']}", identity),
            flags,
            needs=(*model.jobs, *(reference.jobs if reference else ())),
            trials=trials,
            metric=task.task.metrics[0],
            work=Work(sizes, sizes["vocab_size"], identity["steps"], tokens, scored),
        )

    def _decisive(self, flags: Json, model: Input) -> Json:
        """All that decides a fine-tuning run, besides its model and tokenizer."""
        config = FinetuneConfig(**flags)
        rows = min(self.task.train_rows, config.train_rows or self.task.train_rows)
        training = PRESETS[config.preset or model.preset].finetuning_for(
            config, self.task.task.name, rows * (1 + config.both_orders)
        )
        chosen = {name: getattr(config, name) for name in ("mode", "reinit", "max_length", "holdout")}
        chosen |= {name: flags[name] for name in ("readout", "validate_every", "both_orders") if flags.get(name)}
        capped = {"train_rows": rows} if rows < self.task.train_rows else {}
        return {**asdict(training), **chosen, **capped, "task": self.task.identity}


def _without_seeds(settings: Json) -> Json:
    kept = {key: value for key, value in settings.items() if key != "seed"}
    return {key: _without_seeds(value) if isinstance(value, dict) else value for key, value in kept.items()}
