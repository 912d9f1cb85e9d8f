"""Fine-tuning: `prelingual finetune`, or `accelerate launch training/finetune.py` with the same flags."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from math import ceil
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import Tokenizer

from prelingual.cli import main
from prelingual.datasets_scripts.corpora.contamination import require_unseen
from prelingual.datasets_scripts.corpora.opening import open_reference
from prelingual.datasets_scripts.rows import Rows
from prelingual.datasets_scripts.tasks import open_task
from prelingual.datasets_scripts.tasks.base import Classification, Task, class_names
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
from prelingual.datasets_scripts.tasks.skills import Skill
from prelingual.datasets_scripts.tasks.symbols import SymbolTask
from prelingual.datasets_scripts.tokenization.reference import Reference
from prelingual.datasets_scripts.tokenization.special_tokens import MAX_POSITIONS
from prelingual.datasets_scripts.tokenization.tokenizer import has_ranked_ids, tokenizer_digest
from prelingual.errors import require
from prelingual.evaluation.metrics import direction, measure
from prelingual.evaluation.predictions import describe_task, predictions_file
from prelingual.evaluation.scoring import predict_split, score, summary
from prelingual.modeling.architectures import architecture_name, classifier_settings, objective_of
from prelingual.modeling.heads import head_settings, kept_head_order
from prelingual.modeling.introspection import dropout_settings, readout_of
from prelingual.modeling.loading import StoredModel, open_model
from prelingual.modeling.preparation import Preparation
from prelingual.modeling.processes import Processes
from prelingual.modeling.runtime import Runtime
from prelingual.modeling.saving import FullModel, TrainableModel
from prelingual.runs import Json, Outcome
from prelingual.training.config import FinetuneConfig
from prelingual.training.engine.loop import CheckpointSelection
from prelingual.training.engine.sampling import (
    BatchSource,
    answer_batches,
    language_modeling_batches,
    shuffled_rows,
    supervised_batches,
)
from prelingual.training.engine.training_run import TrainingRun
from prelingual.training.recipes.finetuning import FinetuningRecipe, resolve_finetuning
from prelingual.training.recipes.presets import Hyperparameters
lazy from prelingual.modeling.adapters import LayerNormAdapter  # peft is slow to import

LM_VALIDATIONS = 10
"""How many times a run on the task `lm` is validated by default."""


def finetune(config: FinetuneConfig) -> Outcome:
    """Fine-tune a model on a task, score it, and save it with its model card."""
    # Configure: fill in the defaults, and check that the flags, the task and the model fit together.
    task = open_task(config)
    stored = open_model(config.model)
    recipe = resolve_finetuning(config, task, stored.preset)
    reference = open_reference(config.reference)
    recipe.check_model(stored.description, reference.vocab_size if reference else None)
    donors = _open_donors(recipe, stored)
    for model in (stored, *donors.values()):
        model.require_not_overwritten_by(config.out)

    # Load the data and the model.
    data = encode_task(recipe, stored, reference)
    if isinstance(task, LanguageModeling) and config.reinit != "all":
        scored_texts = [text for split in data.scored.values() for text in split.examples.all_texts()]
        for folder in {model.folder for model in donors.values() or [stored]}:
            require_unseen(folder, scored_texts)
    training = recipe.training(len(data.train_rows))
    match task:
        case LanguageModeling():
            setup = _set_up_language_modeling(data, stored, training)
        case Skill():
            setup = _set_up_answers(data, training)
        case _:
            setup = _set_up_supervised(data, stored, training)
    trainable = _load_model(recipe, stored, donors, data, setup, training)
    selection = _checkpoint_selection(config, trainable.model, data, setup, training)

    # Train, score, save the model and write its card.
    run = TrainingRun(
        command="finetune",
        title=task.name,
        remark=task.remark(),
        recipe=_describe_recipe(recipe, stored, donors, data) | setup.recipe_entries,
        inputs={
            **stored.describe(),
            **({"donors": {part: donor.describe() for part, donor in donors.items()}} if donors else {}),
            "data": str(config.data) if config.data else None,
            "reference": str(config.reference) if config.reference else None,
        },
        trainable=trainable,
        max_length=data.max_length,
        training=training,
        batches=setup.batches,
        selection=selection,
        score=partial(_score, trainable.model, data, setup),
        prediction_files=[predictions_file(split) for split in data.scored],
        summary=summary,
    )
    # These two flags enter the run's identity by their effect, so that spelling out a default gives the same run.
    resolved = replace(
        config,
        readout="mean" if readout_of(trainable.model.config) == "mean" else None,
        validate_every=selection.every if selection else None,
    )
    return run.run(resolved)


def _open_donors(recipe: FinetuningRecipe, stored: StoredModel) -> dict[str, StoredModel]:
    """Open the model that gives each part of `--transfer`, and check that the part fits."""
    donors = {part: open_model(name) if name else stored for part, name in recipe.transfer.items()}
    recipe.check_donors(stored.description, {part: donor.description for part, donor in donors.items()})
    if (donor := donors.get("embeddings")) and not has_ranked_ids(stored.tokenizer):
        require(
            tokenizer_digest(donor.tokenizer) == tokenizer_digest(stored.tokenizer),
            f"Cannot transfer embeddings from {donor.name} to {stored.name}: they have different tokenizers.",
        )
    return donors


@dataclass(frozen=True, kw_only=True)
class EncodedTask:
    """A task's splits as the token ids that one model reads."""

    task: Task
    tokenizer: Tokenizer
    new_tokens: tuple[list[int], ...]
    """For each token that the model has no embedding for, the ids of the pieces to initialise one from."""
    max_length: int
    train: Encoded
    scored: dict[str, Encoded]
    """The splits that are scored after training, by name."""
    train_rows: Rows
    """The rows of one epoch: those of `train`, followed by any augmented copies."""
    train_labels: np.ndarray


def encode_task(recipe: FinetuningRecipe, stored: StoredModel, reference: Reference | None) -> EncodedTask:
    """Choose the tokenizer and the maximum length, and encode every split that the run uses."""
    config, task = recipe.config, recipe.task
    tokenizer, new_tokens = _task_tokenizer(recipe, stored, reference)
    splits = task.run_splits(config.train_rows, config.holdout)
    if isinstance(task, SymbolTask):
        max_length = min(config.max_length or MAX_POSITIONS, longest_row(splits.values(), tokenizer))
    else:
        max_length = min(recipe.max_length, stored.max_length)
    encoded = {
        name: encode(task, examples, tokenizer, max_length, stored.takes_segments) for name, examples in splits.items()
    }

    train = encoded.pop("train")
    rows, labels = train.rows, train.examples.labels
    if config.both_orders:
        swapped = replace(train.examples, texts=[texts[::-1] for texts in train.examples.texts])
        rows = Rows.join([rows, encode(task, swapped, tokenizer, max_length, stored.takes_segments).rows])
        labels = np.tile(labels, 2)
    return EncodedTask(
        task=task,
        tokenizer=tokenizer,
        new_tokens=new_tokens,
        max_length=max_length,
        train=train,
        scored=encoded,
        train_rows=rows,
        train_labels=labels,
    )


def _task_tokenizer(recipe: FinetuningRecipe, stored: StoredModel, reference: Reference | None) -> TaskTokenizer:
    task, vocab_size = recipe.task, stored.config.vocab_size
    train = task.training_rows(recipe.config.train_rows)
    if not isinstance(task, SymbolTask):
        return TaskTokenizer(choose_tokenizer(task, stored.tokenizer, vocab_size, reference, train))
    if stored.symbols:  # it was already fine-tuned on this task's symbols
        return TaskTokenizer(stored.tokenizer)
    return symbol_tokenizer(task, stored.tokenizer, vocab_size, train)


@dataclass(frozen=True, kw_only=True)
class TrainingSetup:
    """Everything that differs between training on running text, on answers and on labels."""

    predicts_tokens: bool
    batches: BatchSource
    default_validate_every: int
    model_settings: Json
    """Entries for the model's config."""
    recipe_entries: Json
    """Extra entries for the recipe in `run.json`."""
    result_entries: Callable[[], Json]
    """Computes extra entries for `result.json`."""


def _set_up_language_modeling(data: EncodedTask, stored: StoredModel, training: Hyperparameters) -> TrainingSetup:
    """Train on running text with the model's own objective."""
    rows, objective = shuffled_rows(data.train_rows, training), objective_of(stored.config)
    return TrainingSetup(
        predicts_tokens=True,
        batches=language_modeling_batches(rows, stored.config.vocab_size, training, objective),
        default_validate_every=ceil(training.steps / LM_VALIDATIONS),
        model_settings={},
        recipe_entries={"objective": objective.name},
        result_entries=lambda: {},
    )


def _set_up_answers(data: EncodedTask, training: Hyperparameters) -> TrainingSetup:
    """Train a causal model's own head on the answer of each row."""
    return TrainingSetup(
        predicts_tokens=True,
        batches=answer_batches(data.train_rows, data.train_labels, training),
        default_validate_every=training.steps,
        model_settings={},
        recipe_entries={},
        result_entries=lambda: {},
    )


def _set_up_supervised(data: EncodedTask, stored: StoredModel, training: Hyperparameters) -> TrainingSetup:
    """Train a classification or regression head, validating once an epoch."""
    task = data.task
    labels = data.train_labels.astype(int if isinstance(task, Classification) else float)
    model_settings = head_settings(class_names(task))
    if stored.preset:  # only models from `pretrain` have one
        model_settings |= classifier_settings(architecture_name(stored.config), objective_of(stored.config))
    scored_examples = {name: split.examples for name, split in data.scored.items()}
    return TrainingSetup(
        predicts_tokens=False,
        batches=supervised_batches(data.train_rows, labels, training),
        default_validate_every=ceil(len(data.train_rows) / training.batch_size),
        model_settings=model_settings,
        recipe_entries={},
        # For each scored split, the share of its rows that have a near-duplicate among the training rows.
        result_entries=lambda: {"overlap": overlap(data.train.examples, scored_examples, task.has_phrases)},
    )


def _load_model(
    recipe: FinetuningRecipe,
    stored: StoredModel,
    donors: dict[str, StoredModel],
    data: EncodedTask,
    setup: TrainingSetup,
    training: Hyperparameters,
) -> TrainableModel:
    """Load the model with a head for the task, and freeze whatever `--mode` does not train."""
    config, task = recipe.config, recipe.task
    settings = {
        **setup.model_settings,
        **dropout_settings(stored.config, training.dropout, training.head_dropout),
        "use_cache": False,
        "prelingual_max_length": data.max_length,
        "prelingual_readout": config.readout or readout_of(stored.config),
    }
    used_tokens = None
    if isinstance(task, SymbolTask):
        settings["prelingual_symbols"] = task.name
        settings["prelingual_cut_to"] = data.max_length if config.max_length else None
        used_tokens = data.tokenizer.encode(" ".join(task.alphabet)).ids
    keeps_head = stored.has_head and not setup.predicts_tokens and recipe.reinit != "all" and not donors
    preparation = Preparation(
        stored,
        settings,
        training.seed,
        reinit=recipe.reinit,
        donors=donors,
        max_length=data.max_length,
        new_tokens=data.new_tokens,
        used_tokens=used_tokens,
        predicts_tokens=setup.predicts_tokens,
        head_order=kept_head_order(stored.config, task, stored.name) if keeps_head else (),
    )
    match config.mode:
        case "full":
            return FullModel(preparation().model, data.tokenizer, stored.roles)
        case "embeddings":
            return FullModel(preparation.with_frozen_body(), data.tokenizer, stored.roles)
        case "layernorm":
            return LayerNormAdapter(preparation, data.tokenizer)


def _checkpoint_selection(
    config: FinetuneConfig, model: Any, data: EncodedTask, setup: TrainingSetup, training: Hyperparameters
) -> CheckpointSelection | None:
    """Return how to pick the best checkpoint, or None if the run simply ends with its last weights."""
    task, every = data.task, config.validate_every or setup.default_validate_every
    if not task.selects_checkpoint or every >= training.steps:
        return None
    metric = task.metrics[0]

    def validate(processes: Processes, runtime: Runtime) -> float:
        split = data.scored["holdout" if config.holdout else "validation"]
        examples, predictions = predict_split(model, task, split, processes, runtime)
        return measure(metric, examples.labels, predictions) or 0.0

    return CheckpointSelection(every, validate, direction(metric))


def _describe_recipe(
    recipe: FinetuningRecipe, stored: StoredModel, donors: dict[str, StoredModel], data: EncodedTask
) -> Json:
    """Describe the run for `run.json`, naming its model, tokenizer and data by their content."""
    splits = {"train": data.train, **data.scored}
    return {
        "preset": recipe.preset,
        "model": stored.digest,
        "tokenizer": tokenizer_digest(data.tokenizer),
        "task": describe_task(data.task, {name: split.examples for name, split in splits.items()}),
        "mode": recipe.config.mode,
        "reinit": recipe.reinit,
        **({"transfer": {part: donor.digest for part, donor in donors.items()}} if donors else {}),
        "max_length": data.max_length,
    }


def _score(
    model: Any,
    data: EncodedTask,
    setup: TrainingSetup,
    folder: Path,
    processes: Processes,
    runtime: Runtime,
    cost: Json,
) -> Json:
    """Write the trained model's predictions into `folder`, and return its scores for `result.json`."""
    result = score(model, data.task, data.scored, folder, processes, runtime)
    return {
        **result,
        "encoding": {"train": data.train.losses, **result["encoding"]},
        "task": data.task.outline(),
        **setup.result_entries(),
    }


if __name__ == "__main__":
    main(["finetune", *sys.argv[1:]])
