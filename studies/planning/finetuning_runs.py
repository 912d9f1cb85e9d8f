"""A cell of the grid: one arm on one task. Its trials of learning rates, and a run for each pair of seeds."""

from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path
from typing import NamedTuple

from prelingual.datasets_scripts.tokenization.special_tokens import FIRST_ID, POSITIONS
from prelingual.errors import require
from prelingual.runs import Json, read_run
from prelingual.studies.planning.folders import RunFolders, folder_for, without_precision
from prelingual.studies.planning.inputs import Input
from prelingual.studies.planning.jobs import Job, Work, best_rate
from prelingual.studies.planning.study_tasks import StudyTask
from prelingual.studies.spec.study_file import Arm
from prelingual.training.config import FinetuneConfig
from prelingual.training.engine.logs import check_trackers
from prelingual.training.recipes.identity import recipe_of
from prelingual.training.recipes.presets import PRESETS

TRIAL_SEED = 0  # fixed, so that adding seeds to a study never changes its rates

Seeds = tuple[int | None, int]
"""Of pre-training, which scratch and given models have none of, and of fine-tuning."""


@dataclass(frozen=True)
class Cell:
    arm: Arm
    task: StudyTask
    mode: str
    runs: dict[Seeds, Job]
    identity: Json
    """What may not change under the arm's name."""

    def challenged(self, challenge: StudyTask, folders: RunFolders) -> Cell:
        """The same models, scored on a challenge set."""
        runs = {}
        for seeds, trained in self.runs.items():
            identity = {"model": trained.folder.name, "task": challenge.identity}
            name = f"{challenge.task.name} {trained.folder.name.rpartition('-')[0]}"
            folder, _ = folders.choose("evaluate", name, identity, challenge.splits)
            tokens = challenge.task.rows["validation"] * challenge.task.typical_tokens
            title, flags = f"{trained.title}, scored on {challenge.name}", {"model": trained.folder, **challenge.flags}
            runs[seeds] = Job(
                "evaluate", title, folder, flags, (trained,), work=trained.work and trained.work.reading(tokens)
            )
        return Cell(self.arm, challenge, self.mode, runs, {"task": challenge.identity})


class Trials(NamedTuple):
    """A cell's trials of learning rates."""

    jobs: dict[float, Job]
    names: list[str]
    """For the identity of the cell's runs. A trial that is done again keeps its name here, so the runs keep theirs."""
    pending: bool = False
    best: float | None = None


@dataclass(frozen=True)
class FineTuning:
    """Plans one cell."""

    arm: Arm
    task: StudyTask
    settings: Json
    """Flags of `finetune`, with a list of rates as `lr`."""
    reference: Input | None
    folders: RunFolders

    def cell(self, models: dict[int | None, Input], seeds: list[int]) -> Cell:
        first, rates, holdout = next(iter(models.values())), self.settings["lr"], self.settings["holdout"]
        self._check(first)
        tried, fixed = (rates, None) if len(rates) != 1 else ([], rates[0])
        trials = self._trials(first, tried)
        runs: dict[Seeds, Job] = {}
        for before, after in product(models, seeds):
            title = f"seed {after}" if before is None else f"seeds {before} and {after}"
            flags = self._flags(models[before], lr=fixed, seed=after, holdout=None)
            runs[before, after] = self._job("finetune", title, models[before], flags, trials)
        recipe = self._recipe(next(iter(runs.values())).flags, first)
        identity = {"start": first.identity, "finetune": recipe, "rates": rates, "holdout": holdout}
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

    def _flags(self, model: Input, **own: object) -> Json:
        flags = {**self.settings, **own, "model": model.location, **self.task.flags}
        flags["reference"] = self.reference and self.reference.location
        return {**flags, "reinit": "all"} if self.arm.is_scratch else flags  # so that each seed draws its own weights

    def _job(self, stage: str, title: str, model: Input, flags: Json, trials: Trials) -> Job:
        arm, task, reference = self.arm, self.task, self.reference
        name, identity = self._identify(flags, model, trials.names)
        rows = partial(task.splits, flags.get("train_rows"), flags["holdout"])
        folder, named_after = self.folders.choose(stage, name, identity, rows, trials.best)
        if trials.pending and ("checked" in named_after or read_run(folder)):
            self.folders.awaits_trials = True
        mode = f", {flags['mode']}" if len(arm.modes) > 1 else ""
        preset, tokens = PRESETS[model.preset], identity["batch_size"] * task.task.typical_tokens
        scored = task.task.models_language * model.scored
        sizes: Json = model.architecture or {**preset.architecture, "vocab_size": model.vocab_size}
        return Job(
            stage,
            f"{arm.name} on {task.name}{mode}, {title}",
            folder,
            flags,
            needs=(*model.jobs, *(reference.jobs if reference else ())),
            trials=trials.jobs,
            metric=task.task.metrics[0],
            work=Work(sizes, sizes["vocab_size"], identity["steps"], tokens, scored),
        )

    def _trials(self, model: Input, rates: list[float]) -> Trials:
        jobs, names = {}, []
        for lr in rates:
            flags = self._flags(model, seed=TRIAL_SEED, lr=lr)
            jobs[lr] = self._job("trials", f"trying lr {lr:g}", model, flags, Trials({}, []))
            name, identity = self._identify(flags, model, [])
            names.append(folder_for(self.folders.out, "trials", name, without_precision(identity)).name)
        pending = not all(job.done for job in jobs.values())
        return Trials(jobs, names, pending, None if pending else best_rate(jobs, self.task.task.metrics[0]))

    def _identify(self, flags: Json, model: Input, trials: list[str]) -> tuple[str, Json]:
        """The readable start of a run's folder name, and its identity."""
        start = Path(model.location).name.rpartition("-")[0] if model.jobs else "model"
        inputs = {"model": model.identity, "reference": self.reference and self.reference.identity, "trials": trials}
        return f"{self.task.task.name} {start} {flags['seed']}", {**self._recipe(flags, model), **inputs}

    def _recipe(self, flags: Json, model: Input) -> Json:
        """All that decides a fine-tuning run, besides its model and tokenizer."""
        config = FinetuneConfig(**flags)
        rows = min(self.task.train_rows, config.train_rows or self.task.train_rows)
        training = PRESETS[config.preset or model.preset].finetuning_for(
            config, self.task.task.name, rows * (1 + config.both_orders)
        )
        # Stored folders are named after this layout, in which these four stand even at their defaults.
        always = {name: getattr(config, name) for name in ("mode", "reinit", "max_length", "holdout")}
        capped = {"train_rows": rows} if rows < self.task.train_rows else {}
        recipe = recipe_of(config, training, **always, **capped, task=self.task.identity)
        return recipe.pop("training") | recipe


def _without_seeds(settings: Json) -> Json:
    kept = {key: value for key, value in settings.items() if key != "seed"}
    return {key: _without_seeds(value) if isinstance(value, dict) else value for key, value in kept.items()}
