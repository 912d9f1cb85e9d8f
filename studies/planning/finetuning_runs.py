"""A cell of the grid: one arm on one task. Its trials of learning rates, and a run for each pair of seeds."""

from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path
from typing import NamedTuple

from prelingual.datasets_scripts.tasks.language_modeling import LanguageModeling
from prelingual.runs import Json, read_run
from prelingual.studies.planning.folders import RunFolders, folder_for, without_precision
from prelingual.studies.planning.inputs import PlannedData, PlannedModel
from prelingual.studies.planning.jobs import Job, best_rate
from prelingual.studies.planning.study_tasks import StudyTask
from prelingual.studies.spec.study_file import Arm
from prelingual.training.config import FinetuneConfig
from prelingual.training.recipes.finetuning import FinetuningRecipe, resolve_finetuning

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
    predicted: str = ""
    """Which tokens its models would predict as language models. Losses compare only where this is the same."""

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
class CellPlanner:
    """Plans one cell."""

    arm: Arm
    task: StudyTask
    settings: Json
    """Flags of `finetune`, with a list of rates as `lr`."""
    reference: PlannedData | None
    folders: RunFolders

    def cell(self, models: dict[int | None, PlannedModel], seeds: list[int]) -> Cell:
        first, rates, holdout = next(iter(models.values())), self.settings["lr"], self.settings["holdout"]
        recipe = self._recipe(self._flags(first, lr=rates[0] if len(rates) == 1 else None, holdout=None), first)
        if not first.is_guessed:
            recipe.check_model(first.description, self.reference.vocab_size if self.reference else None)
        tried, fixed = (rates, None) if len(rates) != 1 else ([], rates[0])
        trials = self._trials(first, tried)
        runs: dict[Seeds, Job] = {}
        for before, after in product(models, seeds):
            title = f"seed {after}" if before is None else f"seeds {before} and {after}"
            flags = self._flags(models[before], lr=fixed, seed=after, holdout=None)
            runs[before, after] = self._job("finetune", title, models[before], flags, trials)
        settings = recipe.planned_identity(self.task.identity, self.task.train_rows)
        identity = {"start": first.identity, "finetune": settings, "rates": rates, "holdout": holdout}
        predicted = f"{first.description.objective.name} on rows of {recipe.max_length}"
        return Cell(self.arm, self.task, self.settings["mode"], runs, _without_seeds(identity), predicted)

    def _flags(self, model: PlannedModel, **own: object) -> Json:
        flags = {**self.settings, **own, "model": model.location, **self.task.flags}
        flags["reference"] = self.reference and self.reference.location
        return {**flags, "reinit": "all"} if self.arm.is_scratch else flags  # so that each seed draws its own weights

    def _job(self, stage: str, title: str, model: PlannedModel, flags: Json, trials: Trials) -> Job:
        arm, task, reference = self.arm, self.task, self.reference
        name, identity = self._identify(flags, model, trials.names)
        rows = partial(task.splits, flags.get("train_rows"), flags["holdout"])
        folder, named_after = self.folders.choose(stage, name, identity, rows, trials.best)
        if trials.pending and ("checked" in named_after or read_run(folder)):
            self.folders.awaits_trials = True
        mode = f", {flags['mode']}" if len(arm.modes) > 1 else ""
        tokens = identity["batch_size"] * task.task.typical_tokens
        return Job(
            stage,
            f"{arm.name} on {task.name}{mode}, {title}",
            folder,
            flags,
            needs=(*model.jobs, *(reference.jobs if reference else ())),
            trials=trials.jobs,
            metric=task.task.metrics[0],
            work=model.work(identity["steps"], tokens, isinstance(task.task, LanguageModeling)),
        )

    def _trials(self, model: PlannedModel, rates: list[float]) -> Trials:
        jobs, names = {}, []
        for lr in rates:
            flags = self._flags(model, seed=TRIAL_SEED, lr=lr)
            jobs[lr] = self._job("trials", f"trying lr {lr:g}", model, flags, Trials({}, []))
            name, identity = self._identify(flags, model, [])
            names.append(folder_for(self.folders.out, "trials", name, without_precision(identity)).name)
        pending = not all(job.done for job in jobs.values())
        return Trials(jobs, names, pending, None if pending else best_rate(jobs, self.task.task.metrics[0]))

    def _identify(self, flags: Json, model: PlannedModel, trials: list[str]) -> tuple[str, Json]:
        """The readable start of a run's folder name, and its identity."""
        start = Path(model.location).name.rpartition("-")[0] if model.jobs else "model"
        inputs = {"model": model.identity, "reference": self.reference and self.reference.identity, "trials": trials}
        identity = self._recipe(flags, model).planned_identity(self.task.identity, self.task.train_rows)
        return f"{self.task.task.name} {start} {flags['seed']}", identity | inputs

    def _recipe(self, flags: Json, model: PlannedModel) -> FinetuningRecipe:
        return resolve_finetuning(FinetuneConfig(**flags), self.task.task, model.description.preset)


def _without_seeds(settings: Json) -> Json:
    kept = {key: value for key, value in settings.items() if key != "seed"}
    return {key: _without_seeds(value) if isinstance(value, dict) else value for key, value in kept.items()}
