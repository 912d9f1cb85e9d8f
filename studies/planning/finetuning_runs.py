"""Plan the fine-tuning of one arm on one task: trials to choose a learning rate, then a run for each pair of seeds."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import NamedTuple

from prelingual.modeling.objectives import Objective
from prelingual.runs import Json, read_run
from prelingual.studies.planning.folders import RunFolders, folder_for, name_without_digest, without_precision
from prelingual.studies.planning.inputs import PlannedData, PlannedModel
from prelingual.studies.planning.jobs import Job, best_rate
from prelingual.studies.planning.study_tasks import StudyTask
from prelingual.studies.spec.study_file import Arm
from prelingual.training.config import FinetuneConfig
from prelingual.training.recipes.finetuning import FinetuningRecipe, resolve_finetuning

TRIAL_SEED = 0  # fixed, so that adding seeds to a study never changes its learning rates

type Seeds = tuple[int | None, int]
"""The pre-training seed and the fine-tuning seed. The first is None for scratch and for an external model."""


@dataclass(frozen=True)
class Cell:
    """One cell of a study's table of results: the runs of one arm on one task in one fine-tuning mode."""

    arm: Arm
    task: StudyTask
    mode: str
    runs: dict[Seeds, Job]
    identity: Json
    """Its settings, without seeds. A stored study refuses a change to these unless `--overwrite` is given."""
    objective: Objective
    max_length: int
    """These two decide which tokens its language models predict. Losses are comparable if both agree."""

    def scored_on(self, challenge_set: StudyTask, folders: RunFolders) -> Cell:
        """Plan the cell that scores this cell's fine-tuned models on a challenge set."""
        definition = challenge_set.definition
        tokens = definition.rows[definition.scored[0]] * definition.typical_tokens
        runs = {}
        for seeds, finetuning in self.runs.items():
            identity = {"model": finetuning.folder.name, "task": challenge_set.identity}
            name = f"{definition.name} {name_without_digest(finetuning.folder)}"
            folder, _ = folders.choose("evaluate", name, identity, challenge_set.splits)
            runs[seeds] = Job(
                "evaluate",
                f"{finetuning.title}, scored on {challenge_set.name}",
                folder,
                {"model": finetuning.folder, **challenge_set.flags},
                needs=(finetuning,),
                work=finetuning.work.for_inference(tokens) if finetuning.work else None,
            )
        return replace(self, task=challenge_set, runs=runs, identity={"task": challenge_set.identity})


class Start(NamedTuple):
    """What a fine-tuning run starts from."""

    model: PlannedModel
    donors: dict[str, PlannedModel]
    """The model that gives each transferred part, which may be `model` itself."""

    @property
    def jobs(self) -> tuple[Job, ...]:
        return tuple({job.folder: job for model in (self.model, *self.donors.values()) for job in model.jobs}.values())

    @property
    def transfer_identity(self) -> Json:
        """The entries for a run's identity. There are none if no part is transferred."""
        return {"transfer": {part: donor.identity for part, donor in self.donors.items()}} if self.donors else {}


class Trials(NamedTuple):
    """The runs that choose a cell's learning rate. Each tries one rate, and is scored on held-out training rows."""

    jobs: dict[float, Job]
    names: list[str]
    """The trials' usual folder names, which are part of the identity of the cell's runs. A trial that is done again
    in another folder keeps its name here, so that those runs keep their folders."""
    pending: bool = False
    """Whether any trial has yet to finish."""
    best_rate: float | None = None


@dataclass(frozen=True)
class CellPlanner:
    """Plans the trials and the runs of one cell."""

    arm: Arm
    task: StudyTask
    settings: Json
    """The flags of `finetune`, except that `lr` is a list of rates to choose from."""
    reference: PlannedData | None
    folders: RunFolders

    def plan(self, starts: dict[int | None, Start], finetune_seeds: list[int]) -> Cell:
        """Check the settings, and plan a run for each pre-training and fine-tuning seed. Trials use the first model."""
        first = next(iter(starts.values()))
        first_model = first.model
        rates = self.settings["lr"]
        fixed_rate = rates[0] if len(rates) == 1 else None
        recipe = self._recipe(self._flags(first, lr=fixed_rate, holdout=None), first_model)
        if not first_model.is_guessed:
            recipe.check_model(first_model.description, self.reference.vocab_size if self.reference else None)
        if not any(model.is_guessed for model in (first_model, *first.donors.values())):
            donors = {part: donor.description for part, donor in first.donors.items()}
            recipe.check_donors(first_model.description, donors)
        trials = self._trials(first, rates if len(rates) > 1 else [])

        runs: dict[Seeds, Job] = {}
        for pretrain_seed, finetune_seed in product(starts, finetune_seeds):
            start = starts[pretrain_seed]
            label = f"seed {finetune_seed}" if pretrain_seed is None else f"seeds {pretrain_seed} and {finetune_seed}"
            flags = self._flags(start, lr=fixed_rate, seed=finetune_seed, holdout=None)
            runs[pretrain_seed, finetune_seed] = self._job("finetune", label, start, flags, trials)

        identity = {
            "start": first_model.identity,
            **first.transfer_identity,
            "parts": list(first.donors),  # a stored study compares only the keys that it has
            "finetune": recipe.planned_identity(self.task.identity, self.task.train_rows),
            "rates": rates,
            "holdout": self.settings["holdout"],
        }
        mode, objective = self.settings["mode"], first_model.description.objective
        return Cell(self.arm, self.task, mode, runs, _without_seeds(identity), objective, recipe.max_length)

    def _trials(self, start: Start, rates: list[float]) -> Trials:
        jobs, names = {}, []
        for lr in rates:
            flags = self._flags(start, seed=TRIAL_SEED, lr=lr)
            jobs[lr] = self._job("trials", f"trying lr {lr:g}", start, flags, Trials({}, []))
            name, identity = self._name_and_identity(flags, start, [])
            names.append(folder_for(self.folders.out, "trials", name, without_precision(identity)).name)
        pending = not all(job.done for job in jobs.values())
        return Trials(jobs, names, pending, None if pending else best_rate(jobs, self.task.main_metric))

    def _job(self, stage: str, label: str, start: Start, flags: Json, trials: Trials) -> Job:
        """Plan a trial or a final run. `label` ends its title."""
        name, identity = self._name_and_identity(flags, start, trials.names)
        splits = partial(self.task.splits, flags.get("train_rows"), flags["holdout"])
        chosen = self.folders.choose(stage, name, identity, splits, trials.best_rate)
        # The right folder depends on the trials' rate if a run is stored there, or if the rate is part of its name.
        if trials.pending and ("checked" in chosen.identity or read_run(chosen.folder)):
            self.folders.awaits_trials = True
        mode = f", {flags['mode']}" if len(self.arm.modes) > 1 else ""
        row_tokens = self.task.definition.typical_tokens
        if self.task.is_language_modeling:  # its rows are all as long as they may be
            row_tokens = self._recipe(flags, start.model).max_length
        tokens_per_step = identity["batch_size"] * row_tokens
        return Job(
            stage,
            f"{self.arm.name} on {self.task.name}{mode}, {label}",
            chosen.folder,
            flags,
            needs=start.jobs + (self.reference.jobs if self.reference else ()),
            trials=trials.jobs,
            metric=self.task.main_metric,
            work=start.model.work(identity["steps"], tokens_per_step, predicts_tokens=self.task.is_language_modeling),
        )

    def _flags(self, start: Start, **overrides: object) -> Json:
        flags = {**self.settings, **overrides, "model": start.model.location, **self.task.flags}
        flags["transfer"] = [f"{part}={donor.location}" for part, donor in start.donors.items()]
        flags["reference"] = self.reference.location if self.reference else None
        if self.arm.is_scratch:
            flags["reinit"] = "all"  # so that each seed draws its own weights
        return flags

    def _name_and_identity(self, flags: Json, start: Start, trial_names: list[str]) -> tuple[str, Json]:
        """Return the readable part of a run's folder name, and the run's identity."""
        model = start.model
        model_name = name_without_digest(model.location) if model.jobs else "model"
        identity = self._recipe(flags, model).planned_identity(self.task.identity, self.task.train_rows)
        inputs = {
            "model": model.identity,
            "reference": self.reference.identity if self.reference else None,
            "trials": trial_names,
            **start.transfer_identity,
        }
        return f"{self.task.definition.name} {model_name} {flags['seed']}", identity | inputs

    def _recipe(self, flags: Json, model: PlannedModel) -> FinetuningRecipe:
        return resolve_finetuning(FinetuneConfig(**flags), self.task.definition, model.description.preset)


def _without_seeds(settings: Json) -> Json:
    """Remove the key `seed` at every depth."""
    kept = {key: value for key, value in settings.items() if key != "seed"}
    return {key: _without_seeds(value) if isinstance(value, dict) else value for key, value in kept.items()}
