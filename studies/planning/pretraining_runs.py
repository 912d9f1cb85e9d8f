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
from prelingual.studies.planning.stage_corpora import CorpusPlanner
from prelingual.studies.planning.study_tasks import describe_splits
from prelingual.studies.spec.keys import LANGUAGE_SIZES, MODEL_FLAGS, ROW_LENGTHS
from prelingual.studies.spec.study_file import Arm
from prelingual.studies.spec.sweeps import point_name
from prelingual.training.config import FinetuneConfig, PretrainConfig
from prelingual.training.recipes import finetuning
from prelingual.training.recipes.finetuning import resolve_finetuning
from prelingual.training.recipes.pretraining import resolve_pretraining

SEED_STRIDE = 1000
"""Each stage's seed is this much above the last one's. Otherwise two stages in one language would get the same rows."""


@dataclass(frozen=True)
class PretrainingPlanner:
    """Plans the stages of one arm. A stage pre-trains on a language, or fine-tunes on an intermediate task."""

    preset: str
    corpora: CorpusPlanner
    folders: RunFolders

    def plan(self, arm: Arm, seed: int, task_settings: Json, external: PlannedModel | None) -> PlannedModel:
        """Plan the arm's stages for one seed, and return the model that the last stage saves.

        `task_settings` is the `pretrain` table of the task that the model is for, which overrides the arm's settings.
        The first stage continues the `external` model, if there is one.
        """
        require(
            not external or external.has_ranked_ids,
            f"{arm.model} cannot be pre-trained further: `pretrain` did not make it.",
        )
        model = external
        if not external and (not arm.stages or "task" in arm.stages[0]):
            model = self._untrained_model(arm.pretrain | task_settings, arm.swept_pretraining)
        for number, stage in enumerate(arm.stages):
            flags = {**stage, "seed": (seed + number * SEED_STRIDE) % 2**32}
            if model and "task" in stage:
                model = self._task_stage(flags, model)
            else:
                model = self._language_stage(flags | task_settings, model, arm.swept_pretraining)
        assert model
        return model

    def _untrained_model(self, settings: Json, swept: Json) -> PlannedModel:
        """Plan a run of no steps, which saves random weights with the other arms' architecture and tokenizer."""
        flags = {key: value for key, value in settings.items() if key in MODEL_FLAGS}
        return self._language_stage({**flags, "language": "uniform", "steps": 0}, None, swept, is_untrained=True)

    def _language_stage(
        self, flags: Json, start: PlannedModel | None, swept: Json, is_untrained: bool = False
    ) -> PlannedModel:
        """Plan a run of `pretrain` that continues the model `start`, or begins from random weights.

        `swept` has the flags that tell it from the other runs of a sweep, for its title.
        """
        preset = (start.description.preset or finetuning.DEFAULT_PRESET) if start else self.preset
        flags = {"preset": preset, **flags, "from_": start.location if start else None}
        # A study file sets these sizes like flags, but `pretrain` takes them as parameters of each language.
        keys = "".join(f",{key}={flags.pop(key)}" for key in LANGUAGE_SIZES if key in flags)
        parts = [part._replace(language=part.language + keys) for part in split_parts(flags["language"])]
        flags["language"] = join_parts(parts)
        config = PretrainConfig(**flags)
        recipe = resolve_pretraining(config, start.description if start else None)
        corpus, corpus_flags = self.corpora.plan(recipe)
        shortest, longest = (corpus.identity["parameters"][key] for key in ROW_LENGTHS)
        recipe.check_corpus(config.language, corpus.vocab_size, longest)

        if is_untrained:
            name = "scratch"
            title = point_name("pretrain scratch", swept)
        else:
            name = f"{corpus.identity['name']} {config.seed}"
            action = "pretrain on with" if start else "pretrain"
            languages = "+".join(Path(str(part)).name for part in parts)
            title = f"{action} {point_name(languages, swept)}, seed {config.seed}"
        identity = recipe.planned_identity(corpus.identity, start.identity if start else None)
        folder, identity = self.folders.choose("pretrain", name, identity)
        description = recipe.describe_model("the earlier stage", corpus.vocab_size, longest)
        sizes = start.sizes if start else recipe.blueprint.all_sizes
        model = PlannedModel(str(folder), identity, description, sizes)

        tokens_per_row = (shortest + longest) / 2 + 2  # with a special token at each end
        job = Job(
            "pretrain",
            title,
            folder,
            flags | {"language": corpus.location, **corpus_flags},
            needs=corpus.jobs + (start.jobs if start else ()),
            work=model.work(
                recipe.training.steps, recipe.training.batch_size * tokens_per_row, True, recipe.training.mask_rate
            ),
            start=recipe.start,
            is_untrained=is_untrained,
        )
        return replace(model, jobs=(*job.needs, job))

    def _task_stage(self, flags: Json, start: PlannedModel) -> PlannedModel:
        """Plan a run of `finetune` that trains the model `start` on an intermediate task."""
        config = FinetuneConfig(**flags, model=start.location)
        task = open_task(config)
        require(
            isinstance(task, Generated) and isinstance(task, IntegerTask),
            f"A stage takes a generated task of integers, such as overlap, and {task.name} is not one.",
        )
        recipe = resolve_finetuning(config, task, start.description.preset)
        recipe.check_model(start.description, None)
        identity = recipe.planned_intermediate_task_identity(start.identity)
        folder, identity = self.folders.choose("taught", task.name, identity, partial(describe_splits, task))
        training = recipe.planned_training(task.rows["train"])
        job = Job(
            "taught",
            f"teach {config.task}, seed {config.seed}",
            folder,
            {**flags, "model": start.location},
            needs=start.jobs,
            work=start.work(training.steps, training.batch_size * task.typical_tokens, predicts_tokens=False),
        )
        return replace(start, location=str(folder), identity=identity, jobs=(*start.jobs, job))
