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
from prelingual.datasets_scripts.tasks.base import Task
from prelingual.datasets_scripts.tasks.encoding import (
    Encoded,
    TaskTokenizer,
    choose_tokenizer,
    encode,
    longest_row,
    symbol_tokenizer,
)
from prelingual.datasets_scripts.tasks.relatives import overlap
from prelingual.datasets_scripts.tokenization.special_tokens import MAX_POSITIONS, POSITIONS
from prelingual.datasets_scripts.tokenization.tokenizer import tokenizer_digest
from prelingual.errors import require, require_range
from prelingual.evaluation.config import MIN_LENGTH
from prelingual.evaluation.metrics import direction, measure
from prelingual.evaluation.predictions import describe_task, predictions_file
from prelingual.evaluation.scoring import answer, score, summary
from prelingual.modeling.architectures.base import dropout_settings, is_causal, readout_of
from prelingual.modeling.heads import head_settings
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
from prelingual.training.recipes.presets import PRESETS, Hyperparameters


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


def read_inputs(config: FinetuneConfig, task: Task, stored: StoredModel, pretrained_length: int = POSITIONS) -> Inputs:
    """`pretrained_length` is that of the preset's rows, which a language model goes on with."""
    require(
        stored.symbols in (None, task.name),
        f"{stored.name} reads only the symbols of {stored.symbols}. Start from the model that it was fine-tuned from.",
    )
    require(
        task.selects or not config.validate_every,
        f"{task.name} reports its validation split, so --validate-every may not choose a checkpoint by it.",
    )
    reference = open_reference(config.reference)
    require(
        not (reference and task.symbolic), f"{task.name} holds symbols and needs no tokenizer. Leave --reference out."
    )
    require_range("--max-length", config.max_length, MIN_LENGTH, MAX_POSITIONS if task.alphabet else stored.max_length)

    train, size = task.training_rows(config.train_rows), stored.config.vocab_size
    if config.both_orders:
        task.require_symmetric()
    if not task.alphabet:
        spelling = TaskTokenizer(choose_tokenizer(task, stored.tokenizer, size, reference, train))
    else:
        spelling = (
            TaskTokenizer(stored.tokenizer) if stored.symbols else symbol_tokenizer(task, stored.tokenizer, size, train)
        )
    if config.holdout:  # the reported split is not even read, so no choice can lean on it
        train, held = task.trial_split(config.train_rows, config.holdout)
        scored = {"holdout": held}
    else:
        scored = {split: task.load(split) for split in task.scored}

    max_length = config.max_length or min(pretrained_length if task.models_language else POSITIONS, stored.max_length)
    if task.alphabet:
        max_length = min(config.max_length or MAX_POSITIONS, longest_row([train, *scored.values()], spelling.tokenizer))
    encoded = {
        split: encode(task, examples, spelling.tokenizer, max_length, stored.takes_segments)
        for split, examples in {"train": train, **scored}.items()
    }
    if config.both_orders:
        swapped = replace(train, texts=[texts[::-1] for texts in train.texts])
        rows = encode(task, swapped, spelling.tokenizer, max_length, stored.takes_segments).rows
        encoded["train"] = replace(encoded["train"], rows=Rows.join([encoded["train"].rows, rows]))
    return Inputs(spelling, max_length, encoded.pop("train"), encoded)


CURVE_POINTS = 10


def finetune(config: FinetuneConfig) -> Outcome:
    task = open_task(config)
    require(
        not task.trained_on,
        f"{task.name} is a challenge set. Fine-tune on {task.trained_on}, then `prelingual evaluate`.",
    )
    stored = open_model(config.model)
    stored.require_apart_from(config.out)
    if task.models_language:
        stored.require_language_model()
    preset = config.preset or stored.preset or "paper"
    inputs = read_inputs(config, task, stored, PRESETS[preset].language["max_length"] + 2)
    if task.models_language:
        require_unseen(stored.folder, (text for split in inputs.scored.values() for text in split.examples.all_texts()))
    train, rows = inputs.train.examples, inputs.train.rows
    training = PRESETS[preset].finetuning_for(config, task.name, len(rows))
    reinit = config.reinit or ("embeddings" if config.mode == "embeddings" else None)
    trainee = _prepare(config, task, stored, inputs, training, reinit)
    model, metric, causal = trainee.model, task.metrics[0], is_causal(trainee.model.config)
    if task.models_language:
        objective = language_modelling([len(rows)], lambda _: rows, model.config.vocab_size, training, causal)
        every = config.validate_every or ceil(training.steps / CURVE_POINTS)
    else:
        labels = np.resize(train.labels, len(rows)).astype(int if task.classes else float)  # twice, for both orders
        objective = supervised(rows, labels, training)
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
            **({} if task.models_language else {"overlap": inputs.overlap(task)}),
        }

    selects = task.selects and every < training.steps
    readout = readout_of(model.config)
    resolved = replace(config, readout="mean" if readout == "mean" else None, validate_every=every if selects else None)
    return TrainingRun(
        name="finetune",
        title=task.name,
        remark=task.remark(),
        recipe={
            "preset": preset,
            "model": stored.digest,
            "tokenizer": tokenizer_digest(inputs.spelling.tokenizer),
            "task": describe_task(
                task, {"train": train, **{name: each.examples for name, each in inputs.scored.items()}}
            ),
            "mode": config.mode,
            "reinit": reinit,
            "max_length": inputs.max_length,
            **({"objective": "causal" if causal else "mlm"} if task.models_language else {}),
        },
        inputs={
            **stored.describe(),
            "data": config.data and str(config.data),
            "reference": config.reference and str(config.reference),
        },
        trainee=trainee,
        longest=inputs.max_length,
        training=training,
        objective=objective,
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
    settings = {
        **({} if task.models_language else head_settings(task.classes)),
        **dropout_settings(stored.config, training.dropout, training.head_dropout),
        "use_cache": False,
        "prelingual_max_length": inputs.max_length,
        "prelingual_readout": config.readout or readout_of(stored.config),
    }
    if (
        stored.preset
        and stored.config.model_type == "roberta"
        and is_causal(stored.config)
        and not task.models_language
    ):
        settings["is_decoder"] = False  # its classifier reads the first token, which would see no other
    if task.alphabet:
        settings |= {"prelingual_symbols": task.name, "prelingual_cut_to": config.max_length and inputs.max_length}
    used = tokenizer.encode(" ".join(task.alphabet)).ids if task.alphabet else None
    preparation = Preparation(
        stored, settings, training.seed, reinit, inputs.max_length, added, used, task.models_language
    )
    if config.mode == "full":
        return FullModel(preparation().model, tokenizer, stored.roles)
    if config.mode == "embeddings":
        return FullModel(preparation.with_frozen_body(), tokenizer, stored.roles)
    from prelingual.modeling.adapters import LayerNormAdapter  # peft takes seconds to import

    return LayerNormAdapter(preparation, tokenizer)


if __name__ == "__main__":
    main(["finetune", *sys.argv[1:]])
