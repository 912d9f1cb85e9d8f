"""Fine-tuning: `prelingual finetune`, or `accelerate launch training/finetune.py` with the same flags."""

import sys
from dataclasses import replace
from math import ceil
from pathlib import Path

import numpy as np

from prelingual.cli import main
from prelingual.datasets_scripts.contamination import require_unseen
from prelingual.datasets_scripts.tasks import open_task
from prelingual.datasets_scripts.tasks.base import Task
from prelingual.datasets_scripts.tokens import tokenizer_digest
from prelingual.errors import require
from prelingual.evaluation.metrics import direction, measure
from prelingual.evaluation.predictions import describe_task, predictions_file
from prelingual.evaluation.score import answer, score, summary
from prelingual.modeling.architectures import dropout_settings, is_causal, readout_of
from prelingual.modeling.heads import head_settings
from prelingual.modeling.models import Trainee, Whole
from prelingual.modeling.preparing import Preparation
from prelingual.modeling.processes import Processes
from prelingual.modeling.runtime import Runtime
from prelingual.modeling.stored import StoredModel, open_model
from prelingual.outcomes import Outcome
from prelingual.runs import Json
from prelingual.training.config import FinetuneConfig
from prelingual.training.inputs import Inputs, read_inputs
from prelingual.training.loop import Selection
from prelingual.training.objectives import language_modelling, supervised
from prelingual.training.presets import PRESETS, Training
from prelingual.training.stage import Stage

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
    return Stage(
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
    config: FinetuneConfig, task: Task, stored: StoredModel, inputs: Inputs, training: Training, reinit: str | None
) -> Trainee:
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
        return Whole(preparation().model, tokenizer, stored.roles)
    if config.mode == "embeddings":
        return Whole(preparation.with_frozen_body(), tokenizer, stored.roles)
    from prelingual.modeling.adapters import Adapted  # peft takes seconds to import

    return Adapted(preparation, tokenizer)


if __name__ == "__main__":
    main(["finetune", *sys.argv[1:]])
