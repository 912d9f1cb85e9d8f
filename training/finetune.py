"""What a model is fine-tuned and scored on: a task's splits, as the ids that this model reads."""

import sys
from dataclasses import dataclass, replace
from math import ceil
from pathlib import Path

import numpy as np

from prelingual.cli import main
from prelingual.datasets_scripts.corpora.contamination import require_unseen
from prelingual.datasets_scripts.corpora.opening import open_reference
from prelingual.datasets_scripts.rows import Rows
from prelingual.datasets_scripts.tasks import open_task
from prelingual.datasets_scripts.tasks.base import Classification, Task, classes_in
from prelingual.datasets_scripts.tasks.encoding import (
    Encoded,
    TaskTokenizer,
    choose_tokenizer,
    encode,
    longest_row,
    symbol_tokenizer,
)
from prelingual.datasets_scripts.tasks.language_modeling import LanguageModeling
from prelingual.datasets_scripts.tasks.relatives import overlap
from prelingual.datasets_scripts.tasks.symbols import SymbolTask
from prelingual.datasets_scripts.tokenization.reference import Reference
from prelingual.datasets_scripts.tokenization.special_tokens import MAX_POSITIONS
from prelingual.datasets_scripts.tokenization.tokenizer import tokenizer_digest
from prelingual.evaluation.metrics import direction, measure
from prelingual.evaluation.predictions import describe_task, predictions_file
from prelingual.evaluation.scoring import answer, score, summary
from prelingual.modeling.architectures import architecture_of, objective_of
from prelingual.modeling.heads import head_settings
from prelingual.modeling.introspection import dropout_settings, readout_of
from prelingual.modeling.loading import StoredModel, open_model
from prelingual.modeling.preparation import Preparation
from prelingual.modeling.processes import Processes
from prelingual.modeling.runtime import Runtime
from prelingual.modeling.saving import FullModel, TrainableModel
from prelingual.runs import Json, Outcome
from prelingual.training.config import FinetuneConfig
from prelingual.training.engine.loop import Selection
from prelingual.training.engine.sampling import language_modelling, supervised
from prelingual.training.engine.training_run import TrainingRun
from prelingual.training.recipes.finetuning import FinetuningRecipe, resolve_finetuning
from prelingual.training.recipes.presets import Hyperparameters
lazy from prelingual.modeling.adapters import LayerNormAdapter


@dataclass(frozen=True)
class Inputs:
    spelling: TaskTokenizer
    max_length: int
    train: Encoded
    """With `--both-orders`, its rows go over its examples twice."""
    scored: dict[str, Encoded]

    def overlap(self, task: Task) -> dict[str, float]:
        """For each scored split, the share of its rows with a relative among the training rows."""
        scored = {name: split.examples for name, split in self.scored.items()}
        return overlap(self.train.examples, scored, task.has_phrases)


def read_inputs(recipe: FinetuningRecipe, stored: StoredModel, reference: Reference | None) -> Inputs:
    config, task, size = recipe.config, recipe.task, stored.config.vocab_size
    train = task.training_rows(config.train_rows)
    if not isinstance(task, SymbolTask):
        spelling = TaskTokenizer(choose_tokenizer(task, stored.tokenizer, size, reference, train))
    elif stored.symbols:
        spelling = TaskTokenizer(stored.tokenizer)
    else:
        spelling = symbol_tokenizer(task, stored.tokenizer, size, train)
    splits = task.run_splits(config.train_rows, config.holdout)

    max_length = min(recipe.max_length, stored.max_length)
    if isinstance(task, SymbolTask):
        max_length = min(config.max_length or MAX_POSITIONS, longest_row(splits.values(), spelling.tokenizer))
    encoded = {
        split: encode(task, examples, spelling.tokenizer, max_length, stored.takes_segments)
        for split, examples in splits.items()
    }
    if config.both_orders:
        swapped = replace(splits["train"], texts=[texts[::-1] for texts in splits["train"].texts])
        rows = encode(task, swapped, spelling.tokenizer, max_length, stored.takes_segments).rows
        encoded["train"] = replace(encoded["train"], rows=Rows.join([encoded["train"].rows, rows]))
    return Inputs(spelling, max_length, encoded.pop("train"), encoded)


CURVE_POINTS = 10


def finetune(config: FinetuneConfig) -> Outcome:
    task, stored = open_task(config), open_model(config.model)
    recipe = resolve_finetuning(config, task, stored.preset)
    reference = open_reference(config.reference)
    recipe.check_model(stored.description, reference.vocab_size if reference else None)
    stored.require_apart_from(config.out)
    inputs, is_language = read_inputs(recipe, stored, reference), isinstance(task, LanguageModeling)
    if is_language:
        require_unseen(stored.folder, (text for split in inputs.scored.values() for text in split.examples.all_texts()))
    train, rows = inputs.train.examples, inputs.train.rows
    training = recipe.training(len(rows))
    reinit = config.reinit or ("embeddings" if config.mode == "embeddings" else None)
    trainee = _prepare(config, task, stored, inputs, training, reinit)
    model, metric, objective = trainee.model, task.metrics[0], objective_of(trainee.model.config)
    if is_language:
        batches = language_modelling([len(rows)], lambda _: rows, model.config.vocab_size, training, objective)
        every = config.validate_every or ceil(training.steps / CURVE_POINTS)
    else:
        labels = np.resize(train.labels, len(rows))  # twice, for both orders
        batches = supervised(rows, labels.astype(int if isinstance(task, Classification) else float), training)
        every = config.validate_every or ceil(len(rows) / training.batch_size)

    def validate(processes: Processes, runtime: Runtime) -> float:
        split = inputs.scored["holdout" if config.holdout else "validation"]
        asked, said = answer(model, task, split, processes, runtime)
        return measure(metric, asked.labels, said) or 0.0

    def scores(folder: Path, processes: Processes, runtime: Runtime, cost: Json) -> Json:
        result = score(model, task, inputs.scored, folder, processes, runtime)
        return {
            **result,
            "encoding": {"train": inputs.train.losses, **result["encoding"]},
            "task": task.outline(),
            **({} if is_language else {"overlap": inputs.overlap(task)}),
        }

    selects = task.selects_checkpoint and every < training.steps
    readout = readout_of(model.config)
    resolved = replace(config, readout="mean" if readout == "mean" else None, validate_every=every if selects else None)
    return TrainingRun(
        name="finetune",
        title=task.name,
        remark=task.remark(),
        recipe={
            "preset": recipe.preset,
            "model": stored.digest,
            "tokenizer": tokenizer_digest(inputs.spelling.tokenizer),
            "task": describe_task(
                task, {"train": train, **{name: each.examples for name, each in inputs.scored.items()}}
            ),
            "mode": config.mode,
            "reinit": reinit,
            "max_length": inputs.max_length,
            **({"objective": objective.name} if is_language else {}),
        },
        inputs={
            **stored.describe(),
            "data": config.data and str(config.data),
            "reference": config.reference and str(config.reference),
        },
        trainee=trainee,
        longest=inputs.max_length,
        training=training,
        batches=batches,
        selection=Selection(every, validate, direction(metric)) if selects else None,
        score=scores,
        scored_files=[predictions_file(split) for split in inputs.scored],
        summary=summary,
    ).run(resolved)


def _prepare(
    config: FinetuneConfig,
    task: Task,
    stored: StoredModel,
    inputs: Inputs,
    training: Hyperparameters,
    reinit: str | None,
) -> TrainableModel:
    tokenizer, added = inputs.spelling
    is_language = isinstance(task, LanguageModeling)
    settings = {
        **({} if is_language else head_settings(classes_in(task))),
        **dropout_settings(stored.config, training.dropout, training.head_dropout),
        "use_cache": False,
        "prelingual_max_length": inputs.max_length,
        "prelingual_readout": config.readout or readout_of(stored.config),
    }
    if stored.preset and not is_language:
        settings |= architecture_of(stored.config).classifier_settings(objective_of(stored.config))
    used = None
    if isinstance(task, SymbolTask):
        settings |= {"prelingual_symbols": task.name, "prelingual_cut_to": config.max_length and inputs.max_length}
        used = tokenizer.encode(" ".join(task.alphabet)).ids
    preparation = Preparation(stored, settings, training.seed, reinit, inputs.max_length, added, used, is_language)
    if config.mode == "full":
        return FullModel(preparation().model, tokenizer, stored.roles)
    if config.mode == "embeddings":
        return FullModel(preparation.with_frozen_body(), tokenizer, stored.roles)
    return LayerNormAdapter(preparation, tokenizer)


if __name__ == "__main__":
    main(["finetune", *sys.argv[1:]])
