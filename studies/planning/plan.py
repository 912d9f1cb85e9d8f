"""Turn a study file into its jobs. Every job's settings are checked here, before any job starts."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, cached_property, partial
from pathlib import Path

from prelingual.datasets_scripts.config import PAPER_VOCAB_SIZE
from prelingual.datasets_scripts.tasks.base import ChallengeSet, LabelledTask
from prelingual.datasets_scripts.tasks.diagnostics import Diagnostic, Retrieval
from prelingual.datasets_scripts.tasks.symbols import Symbolic
from prelingual.errors import require, unknown
from prelingual.modeling.model_files import is_on_hub
from prelingual.runs import Json
from prelingual.studies.planning.analysis_runs import AnalysisPlanner
from prelingual.studies.planning.finetuning_runs import Cell, CellPlanner, Start
from prelingual.studies.planning.folders import RunFolders
from prelingual.studies.planning.inputs import (
    ModelsBySeed,
    PlannedData,
    external_model,
    model_with_seed,
    planned_reference,
    stored_reference,
)
from prelingual.studies.planning.jobs import Job
from prelingual.studies.planning.pretraining_runs import PretrainingPlanner
from prelingual.studies.planning.stage_corpora import CorpusPlanner, ScoredText
from prelingual.studies.planning.study_tasks import StudyTask, plan_baselines, plan_task, task_flags
from prelingual.studies.spec.data_sources import DataSources
from prelingual.studies.spec.keys import prefix_errors
from prelingual.studies.spec.study_file import Arm, StudyFile, resolve_path, transferred_parts
from prelingual.training.recipes.presets import PRESETS


class Plan:
    """All the jobs of a study, each with its flags and its folder under `out`. Planning writes nothing there."""

    models: dict[str, ModelsBySeed]
    """Each arm's pre-trained models, by the arm's name."""
    cells: list[Cell]
    """The fine-tuning runs of each arm, task and mode."""
    baselines: dict[str, Job]
    """The job that scores each task's baselines, by the task's name."""
    probes: dict[str, list[Job]]
    """Each arm's probe jobs, by the arm's name."""
    analyses: dict[str, list[Job]]
    """Each arm's jobs of `analyze`, by the arm's name."""
    passages_left_out: dict[Path, Callable[[], list[str]]]
    """For the folder of each text to build, a function that reads the scored passages which it must leave out."""
    _task_models: dict[tuple[str, str], ModelsBySeed]
    """The models for tasks that have pre-training settings of their own, by the names of the arm and the task."""

    def __init__(
        self, study_file: StudyFile, out: Path, sources: DataSources, fetch: bool, read_tasks: bool = True
    ) -> None:
        """Plan a study. With `fetch`, the data and models that come from the Hub are downloaded and checked too.

        Without `read_tasks`, no task's rows are read, so only the jobs up to pre-training get their true folders.
        """
        self.study_file = study_file
        self.out = out
        self.sources = sources
        self.fetch = fetch
        self.tasks = [plan_task(entry, sources, fetch, read_tasks) for entry in study_file.tasks]
        with prefix_errors("reference"):
            self.reference = self._plan_reference()
        self._external_model = cache(partial(external_model, fetch=fetch))
        self.folders = RunFolders(out)
        self._plan_jobs()
        if self.folders.must_plan_again():
            self._plan_jobs()
        sources.check_all_used()

    @cached_property
    def jobs(self) -> list[Job]:
        """Every job, with each after its prerequisites. A job that several arms share is listed once."""
        final = [job for cell in self.cells for job in cell.runs.values()]
        final += self.baselines.values()
        final += [job for jobs in (*self.probes.values(), *self.analyses.values()) for job in jobs]
        by_folder = {job.folder: job for last in final for job in (*last.prerequisites, last)}
        return sorted(by_folder.values(), key=lambda job: job.order)

    @property
    def jobs_up_to_trials(self) -> list[Job]:
        """The learning-rate trials and the jobs that they need."""
        trials = [job for job in self.jobs if job.stage == "trials"]
        folders = {job.folder for trial in trials for job in (trial, *trial.prerequisites)}
        return [job for job in self.jobs if job.folder in folders]

    @property
    def recipe(self) -> Json:
        """The settings that a stored study refuses to change. Arms, tasks and seeds can still be added or removed."""
        arms: Json = {arm.name: {} for arm in self.study_file.arms}
        for cell in self.cells:
            arms[cell.arm.name][f"{cell.task.name} {cell.mode}"] = cell.identity
        return {"reference": self.reference.identity if self.reference else None, "arms": arms}

    def relative_folder(self, job: Job) -> str:
        """Return a job's folder relative to the study's, as `run.json` stores it."""
        return job.folder.relative_to(self.out).as_posix()

    def tasks_of(self, arm: Arm) -> list[StudyTask]:
        return [task for task in self.tasks if task.name in arm.tasks]

    def models_for(self, arm: Arm, task: StudyTask) -> ModelsBySeed:
        """Return the pre-trained models that an arm fine-tunes on a task."""
        return self._task_models.get((arm.name, task.name), self.models[arm.name])

    def training_task(self, task: StudyTask) -> StudyTask:
        """Return the task that trains the models which `task` scores: itself, unless it is a challenge set."""
        if not isinstance(task.definition, ChallengeSet | Diagnostic):
            return task
        name = task.definition.trained_on
        candidates = [other for other in self.tasks if other.definition.name == name]
        require(len(candidates) == 1, f"{task.name} tests the models of {name}, so tasks must list {name} once.")
        return candidates[0]

    def _plan_reference(self) -> PlannedData | None:
        setting = self.study_file.reference
        if not isinstance(setting, dict):
            return stored_reference(setting) if setting else None
        flags = {"vocab_size": PRESETS[self.study_file.preset].language["vocab_size"], **setting}
        if "task" in flags:
            # If the study lists this task, the reference reads the same data as the task does.
            name = flags["task"]
            listed = next((task for task in self.tasks if task.name == name), None)
            flags |= listed.flags if listed else task_flags(name, {"task": name}, self.sources)
        if "corpus" in flags:
            flags["corpus"], flags["config"] = self.sources.find_text(flags["corpus"], flags.get("config"))
        return planned_reference(flags, self.out)

    def _plan_jobs(self) -> None:
        self._plan_pretraining()
        self._plan_finetuning()
        self._require_sweeps_vary()
        analyses = AnalysisPlanner(self.study_file, self.reference, self.sources, self.out, self.fetch)
        with prefix_errors("probe"):
            self.probes = analyses.probes(self.models)
        with prefix_errors("analyze"):
            self.analyses = analyses.head_scores(self.models, self._named_models)

    def _require_sweeps_vary(self) -> None:
        """Refuse two points of a sweep that have the same runs, whose flat curve would look like a finding."""
        first_with_runs: dict[tuple[str, frozenset[Path]], str] = {}
        for arm in (arm for arm in self.study_file.arms if arm.point):
            folders = frozenset(job.folder for cell in self.cells if cell.arm is arm for job in cell.runs.values())
            other = first_with_runs.setdefault((arm.family, folders), arm.name)
            require(
                other == arm.name,
                f"The arms {other!r} and {arm.name!r} would have the same runs. Is the swept setting overridden by a "
                "stage or a task, or above the rows that there are?",
            )

    def _named_models(self, name: str, arm: Arm, task: StudyTask | None = None) -> ModelsBySeed:
        """Return the models that an arm refers to by `name`: those of another arm, or else one external model."""
        if other := self.study_file.arm_for(name, arm):
            models = self.models_for(other, task) if task else self.models[other.name]
            return {
                seed: replace(model, description=replace(model.description, name=other.name))
                for seed, model in models.items()
            }
        model = resolve_path(name, self.study_file.path.parent)
        if not (Path(model).is_dir() or is_on_hub(model)):
            raise unknown("arm or model", name, [each.name for each in self.study_file.arms])
        return {None: self._external_model(model)}

    def _starts(self, arm: Arm, task: StudyTask, settings: Json) -> dict[int | None, Start]:
        """Pair the arm's models with those that give it parts, seed for seed. A model with no seed serves all."""
        own = self._named_models(arm.name, arm, task)
        parts = {} if arm.is_scratch else transferred_parts(settings)
        donors = {part: self._named_models(source, arm, task) if source else own for part, source in parts.items()}
        seeds = next((models for models in (own, *donors.values()) if None not in models), own)
        return {
            seed: Start(
                model_with_seed(own, seed), {part: model_with_seed(each, seed) for part, each in donors.items()}
            )
            for seed in seeds
        }

    def _plan_pretraining(self) -> None:
        self.models = {}
        self._task_models = {}
        self.passages_left_out = {}
        for arm in self.study_file.arms:
            with prefix_errors(f"arms.{arm.name}"):
                self.models[arm.name] = self._plan_models(arm, {})
                for task in self.tasks_of(arm):
                    if task.pretrain:
                        self._task_models[arm.name, task.name] = self._plan_models(arm, task.pretrain)

    def _plan_models(self, arm: Arm, task_settings: Json) -> ModelsBySeed:
        """Plan an arm's model for each pre-training seed. `task_settings` overrides the arm's pre-training settings."""
        external = self._external_model(arm.model) if arm.model else None
        if external and not arm.stages:
            return {None: external}
        if external and external.is_guessed:
            # Only a model that `pretrain` made can be pre-trained further. A dry run assumes so, and a real run checks.
            vocab_size = self.reference.vocab_size if self.reference else PAPER_VOCAB_SIZE
            description = replace(external.description, vocab_size=vocab_size, has_ranked_ids=True)
            external = replace(external, description=description)
        corpora = CorpusPlanner(
            self.reference, self.sources, self.folders, self._scored_texts(arm), self.passages_left_out
        )
        planner = PretrainingPlanner(self.study_file.preset, corpora, self.folders)
        if arm.is_scratch:
            return {None: planner.plan(arm, 0, task_settings, external)}
        return {seed: planner.plan(arm, seed, task_settings, external) for seed in self.study_file.pretrain_seeds}

    def _scored_texts(self, arm: Arm) -> list[ScoredText]:
        """List the arm's `lm` tasks, whose scored passages it must not be pre-trained on."""
        texts = []
        for task in self.tasks_of(arm):
            if task.is_language_modeling:
                settings = self.study_file.finetune_settings(task.finetune, arm.finetune)
                has_trials = len(settings["lr"]) > 1
                holdout_split = (settings.get("train_rows"), settings["holdout"]) if has_trials else None
                texts.append(ScoredText(task, holdout_split))
        return texts

    def _plan_finetuning(self) -> None:
        self.cells = []
        self.baselines = {}
        # Challenge sets come last, because they score the models of the other tasks' cells.
        for task in sorted(self.tasks, key=lambda task: task.is_challenge_set):
            trained_on = self.training_task(task)
            if task.is_challenge_set:
                trained = [cell for cell in self.cells if cell.task is trained_on and task.name in cell.arm.tasks]
                for cell in trained if isinstance(task.definition, Retrieval) else ():
                    require(cell.objective.causal, f"{task.name} needs causal models, and {cell.arm.name} is masked.")
                self.cells += [cell.scored_on(task, self.folders) for cell in trained]
            else:
                self.cells += self._plan_cells(task)
            if isinstance(task.definition, LabelledTask):
                train_rows = self.study_file.finetune_settings(trained_on.finetune).get("train_rows")
                self.baselines[task.name] = plan_baselines(task, trained_on, train_rows, self.folders)

    def _plan_cells(self, task: StudyTask) -> list[Cell]:
        """Plan the fine-tuning on one task, for every arm that has it and in each of the arm's modes."""
        shared_reference = self._finetuning_reference(task)
        cells = []
        for arm in self.study_file.arms:
            if task.name not in arm.tasks:
                continue
            models = self.models_for(arm, task)
            reference = shared_reference if next(iter(models.values())).has_ranked_ids else None
            with prefix_errors(f"arms.{arm.name}"):
                for mode in arm.modes:
                    settings = self.study_file.finetune_settings(task.finetune, arm.finetune, {"mode": mode})
                    planner = CellPlanner(arm, task, settings, reference, self.folders)
                    cells.append(planner.plan(self._starts(arm, task, settings), arm.finetune_seeds))
        if task.is_language_modeling:
            predicted = sorted({f"{cell.objective.name} on rows of {cell.max_length}" for cell in cells})
            require(
                len(predicted) < 2,
                f"The losses on {task.name} would not be comparable, since the arms predict different tokens: "
                f"{' and '.join(predicted)}.",
            )
        return cells

    def _finetuning_reference(self, task: StudyTask) -> PlannedData | None:
        """Choose the reference that tokenises a task's text, or None if no arm needs one.

        All the models that `pretrain` made share it, so that they differ in their weights alone.
        """
        models = [model for by_seed in self.models.values() for model in by_seed.values()]
        vocab_sizes = [model.description.vocab_size for model in models if model.has_ranked_ids]
        if isinstance(task.definition, Symbolic) or not vocab_sizes:
            return None
        return self.reference or planned_reference({**task.flags, "vocab_size": min(vocab_sizes)}, self.out)
