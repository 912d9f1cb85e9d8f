"""Plan the runs that pre-train an arm's model, stage by stage."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from prelingual.datasets_scripts.corpora.language_spec import join_parts, split_parts
from prelingual.datasets_scripts.tasks import open_task
from prelingual.datasets_scripts.tasks.base import Generated
from prelingual.datasets_scripts.tasks.symbols import IntegerTask
from prelingual.errors import require
from prelingual.runs import Json
from prelingual.studies.planning.folders import RunFolders
from prelingual.studies.planning.inputs import PlannedModel
from prelingual.studies.planning.jobs import Job
from prelingual.studies.planning.stage_corpora import Corpora
from prelingual.studies.planning.study_tasks import describe_splits
from prelingual.studies.spec.keys import ROW_LENGTHS
from prelingual.studies.spec.study_file import Arm
from prelingual.training.config import FinetuneConfig, PretrainConfig
from prelingual.training.recipes import finetuning
from prelingual.training.recipes.finetuning import resolve_finetuning
from prelingual.training.recipes.presets import PRESETS
from prelingual.training.recipes.pretraining import resolve_pretraining

STAGE_STRIDE = 1000
MODEL_FLAGS = ("preset", "objective", "architecture")


@dataclass(frozen=True)
class PretrainingPlanner:
    preset: str
    corpora: Corpora
    folders: RunFolders

    def model(self, arm: Arm, seed: int, for_task: Json, external: PlannedModel | None) -> PlannedModel:
        """Scratch is a run of no steps, which gives it the other arms' architecture and tokenizer."""
        model = external
        require(
            not external or external.has_ranked_ids,
            f"{arm.model} cannot be pre-trained further: `pretrain` did not make it.",
        )
        if not external and (not arm.stages or "task" in arm.stages[0]):
            own = {key: value for key, value in {**arm.pretrain, **for_task}.items() if key in MODEL_FLAGS}
            model = self._language_stage({**own, "language": "uniform", "steps": 0}, None, is_untrained=True)
        for number, stage in enumerate(arm.stages):
            # Another seed for each stage, or two in one language would meet the same rows.
            flags = {**stage, "seed": (seed + number * STAGE_STRIDE) % 2**32}
            if model and "task" in stage:
                model = self._task_stage(flags, model)
            else:
                model = self._language_stage(flags | for_task, model)
        assert model
        return model

    def _language_stage(self, flags: Json, start: PlannedModel | None, is_untrained: bool = False) -> PlannedModel:
        preset = (start.description.preset or finetuning.DEFAULT_PRESET) if start else self.preset
        flags = {"preset": preset, **flags, "from_": start and start.location}
        lengths = "".join(f",{key}={flags.pop(key)}" for key in ROW_LENGTHS if key in flags)
        parts = [part._replace(language=part.language + lengths) for part in split_parts(flags["language"])]
        flags["language"] = join_parts(parts)
        config = PretrainConfig(**flags)
        recipe = resolve_pretraining(config, start.description if start else None)
        corpus, corpus_flags = self.corpora.plan(recipe)
        shortest, longest = (corpus.identity["parameters"][key] for key in ROW_LENGTHS)
        recipe.check_corpus(config.language, corpus.vocab_size, longest)

        name = "scratch" if is_untrained else f"{corpus.identity['name']} {config.seed}"
        identity = recipe.planned_identity(corpus.identity, start.identity if start else None)
        folder, identity = self.folders.choose("pretrain", name, identity)
        description = recipe.describe_model("the earlier stage", corpus.vocab_size, longest)
        sizes = start.sizes if start else PRESETS[recipe.preset].architecture
        model = PlannedModel(str(folder), identity, description, sizes)

        languages = "+".join(Path(str(part)).name for part in parts)
        job = Job(
            "pretrain",
            "pretrain scratch"
            if is_untrained
            else f"pretrain {'on with ' * bool(start)}{languages}, seed {config.seed}",
            folder,
            flags | {"language": corpus.location, **corpus_flags},
            needs=(*corpus.jobs, *(start.jobs if start else ())),
            work=model.work(recipe.training.steps, recipe.training.batch_size * ((shortest + longest) / 2 + 2), True),
            start=recipe.start,
            is_untrained=is_untrained,
        )
        return replace(model, jobs=(*job.needs, job))

    def _task_stage(self, flags: Json, start: PlannedModel) -> PlannedModel:
        config = FinetuneConfig(**flags, model=start.location)
        task = open_task(config)
        require(
            isinstance(task, Generated) and isinstance(task, IntegerTask),
            f"A stage takes a generated task of integers, not {task.name}.",
        )
        recipe = resolve_finetuning(config, task, start.description.preset)
        recipe.check_model(start.description, None)
        identity = recipe.planned_stage_identity(start.identity)
        folder, identity = self.folders.choose("taught", task.name, identity, partial(describe_splits, task))
        training = recipe.planned_training(task.rows["train"])
        job = Job(
            "taught",
            f"teach {config.task}, seed {config.seed}",
            folder,
            {**flags, "model": start.location},
            start.jobs,
            work=start.work(training.steps, training.batch_size * task.typical_tokens, False),
        )
        return replace(start, location=str(folder), identity=identity, jobs=(*start.jobs, job))
