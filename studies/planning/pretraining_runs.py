"""The models that a study pre-trains for its arms, stage by stage."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from prelingual.datasets_scripts.corpora.language_spec import join_parts, split_parts
from prelingual.datasets_scripts.tasks import open_task
from prelingual.datasets_scripts.tokenization.special_tokens import POSITIONS
from prelingual.errors import require
from prelingual.runs import Json
from prelingual.studies.planning.folders import RunFolders
from prelingual.studies.planning.inputs import Input
from prelingual.studies.planning.jobs import Job, Work
from prelingual.studies.planning.stage_corpora import Corpora
from prelingual.studies.planning.study_tasks import describe_splits
from prelingual.studies.spec.keys import ROW_LENGTHS
from prelingual.studies.spec.study_file import Arm
from prelingual.training.config import FinetuneConfig, PretrainConfig
from prelingual.training.engine.logs import check_trackers
from prelingual.training.recipes.identity import recipe_of
from prelingual.training.recipes.presets import PRESETS
from prelingual.training.recipes.pretraining import fresh_tokens, objective_after, require_fit, require_room

STAGE_STRIDE = 1000
OF_THE_MODEL = ("preset", "objective", "architecture")


@dataclass(frozen=True)
class PreTraining:
    """Plans the study's own models."""

    preset: str
    corpora: Corpora
    folders: RunFolders

    def model(self, arm: Arm, seed: int, for_task: Json, given: Input | None) -> Input:
        """Scratch is a run of no steps, which gives it the other arms' architecture and tokenizer."""
        model = given
        require(
            not given or given.vocab_size, f"{arm.model} cannot be pre-trained further: `pretrain` did not make it."
        )
        if not given and (not arm.stages or "task" in arm.stages[0]):
            own = {key: value for key, value in {**arm.pretrain, **for_task}.items() if key in OF_THE_MODEL}
            model = self._pretrained({**own, "language": "uniform", "steps": 0}, None, "scratch")
        for number, stage in enumerate(arm.stages):
            # Another seed for each stage, or two in one language would meet the same rows.
            flags = {**stage, "seed": (seed + number * STAGE_STRIDE) % 2**32}
            if model and "task" in stage:
                model = self._taught(flags, model)
            else:
                model = self._pretrained(flags | for_task, model)
        assert model
        return model

    def _pretrained(self, flags: Json, start: Input | None, title: str = "") -> Input:
        flags = {"preset": start.preset if start else self.preset, **flags, "from_": start and start.location}
        lengths = "".join(f",{key}={flags.pop(key)}" for key in ROW_LENGTHS if key in flags)
        flags["language"] = join_parts(
            [part._replace(language=part.language + lengths) for part in split_parts(flags["language"])]
        )
        config, recipe = PretrainConfig(**flags), PRESETS[flags["preset"]]
        check_trackers(config.track)
        defaults = {**recipe.language, **({"vocab_size": start.vocab_size} if start and start.vocab_size else {})}
        corpus, own = self.corpora.plan(config, defaults, continues=bool(start))
        rows, training = corpus.identity, recipe.pretraining.with_flags(config)
        longest = rows["parameters"]["max_length"]
        require_fit(longest)
        identity = recipe_of(config, training, corpus=rows, architecture=recipe.architecture)
        if config.fresh:
            identity["fresh"] = fresh_tokens(training, longest)
        if start:
            model, identity["from"] = _continued(config, corpus, start), start.identity
        else:
            model = replace(corpus, kind=config.new_model, positions=max(POSITIONS, longest + 2))
        identity |= {"kind": list(model.kind)} if model.kind != Input.kind else {}

        folder, identity = self.folders.choose("pretrain", title or f"{rows['name']} {config.seed}", identity)
        named = "+".join(Path(str(part)).name for part in split_parts(config.language))
        title = title or f"{'on with ' * bool(start)}{named}, seed {config.seed}"
        tokens = training.batch_size * ((rows["parameters"]["min_length"] + longest) / 2 + 2)
        work = Work(recipe.architecture, model.vocab_size or 0, training.steps, tokens, model.scored)
        needs = (*corpus.jobs, *(start.jobs if start else ()))
        flags |= {"language": corpus.location, **own}
        job = Job("pretrain", f"pretrain {title}", folder, flags, needs, work=work)
        return replace(model, location=str(folder), identity=identity, jobs=(*needs, job), preset=flags["preset"])

    def _taught(self, flags: Json, start: Input) -> Input:
        config = FinetuneConfig(**flags, model=start.location)
        task, recipe = open_task(config), PRESETS[config.preset or start.preset]
        require(task.generated and not task.alphabet, f"A stage takes a generated task of integers, not {task.name}.")
        needed = task.parameters["vocab_size"]
        require(
            needed <= (start.vocab_size or 0), f"{task.name} has {needed:,} tokens, and the model {start.vocab_size:,}."
        )
        training = recipe.finetuning_for(config, task.name, task.rows["train"])
        identity = recipe_of(config, training, task=task.identity) | {"from": start.identity}
        folder, identity = self.folders.choose("taught", task.name, identity, partial(describe_splits, task))
        work = Work(
            recipe.architecture, start.vocab_size or 0, training.steps, training.batch_size * task.typical_tokens
        )
        job = Job(
            "taught",
            f"teach {config.task}, seed {config.seed}",
            folder,
            {**flags, "model": start.location},
            start.jobs,
            work=work,
        )
        return replace(start, location=str(folder), identity=identity, jobs=(*start.jobs, job))


def _continued(config: PretrainConfig, corpus: Input, start: Input) -> Input:
    """What `pretrain --from` would refuse is refused before any stage runs."""
    name, longest = "the earlier stage", corpus.identity["parameters"]["max_length"]
    objective = objective_after(config, name, *start.kind)
    require_room(name, start.vocab_size or 0, start.positions, config.language, corpus.vocab_size or 0, longest)
    return replace(start, kind=(start.kind[0], objective))
