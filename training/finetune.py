"""Fine-tuning: `prelingual finetune`, or `accelerate launch training/finetune.py` with the same flags."""

import sys
from pathlib import Path

from prelingual.cli import main
from prelingual.datasets_scripts.encoding import choose_tokenizer, encode
from prelingual.datasets_scripts.layout import POSITIONS
from prelingual.datasets_scripts.reference import Reference
from prelingual.datasets_scripts.tasks import open_task
from prelingual.datasets_scripts.tokens import tokenizer_digest
from prelingual.errors import require, require_range
from prelingual.evaluation.config import MIN_LENGTH
from prelingual.evaluation.predictions import describe_task, predictions_file
from prelingual.evaluation.score import score, summary
from prelingual.model_cards.cards import finetuned_card
from prelingual.modeling.processes import Processes
from prelingual.modeling.runtime import Runtime
from prelingual.modeling.stored import open_model
from prelingual.runs import Json
from prelingual.training.config import FinetuneConfig
from prelingual.training.objectives import supervised
from prelingual.training.presets import PRESETS
from prelingual.training.stage import Stage


def finetune(config: FinetuneConfig) -> Json:
    task = open_task(config)
    require(
        not task.trained_on,
        f"{task.name} is a challenge set. Fine-tune on {task.trained_on}, then `prelingual evaluate`.",
    )
    stored = open_model(config.model)
    require(
        not config.out or config.out.resolve() != stored.folder.resolve(),
        f"--out {config.out} is the model's own folder. Choose another.",
    )
    reference = Reference.load(config.reference) if config.reference else None
    max_length = config.max_length or min(POSITIONS, stored.max_length)
    require_range("--max-length", max_length, MIN_LENGTH, stored.max_length)

    train = task.load("train").at_most(config.train_rows)
    tokenizer = choose_tokenizer(task, stored.tokenizer, stored.config.vocab_size, reference, train)
    if config.holdout:  # the validation split is not even read, so no choice can lean on it
        train, held = train.hold_out(config.holdout, whole_texts=task.name == "custom")
        scored = {"holdout": held}
    else:
        scored = {split: task.load(split) for split in task.scored}
    encoded = encode(task, train, tokenizer, max_length)
    splits = {split: encode(task, examples, tokenizer, max_length) for split, examples in scored.items()}

    preset = config.preset or stored.preset or "paper"
    training = PRESETS[preset].finetuning_for(config, task.name, len(train))
    settings = {
        "hidden_dropout_prob": training.dropout,
        "attention_probs_dropout_prob": training.dropout,
        "classifier_dropout": training.head_dropout,
        "prelingual_max_length": max_length,
    }
    model = stored.for_training(settings, task.classes, training.seed, config.reinit)

    def scores(folder: Path, processes: Processes, runtime: Runtime) -> Json:
        result = score(model, task, splits, folder, processes, runtime.micro_batch)
        return {**result, "encoding": {"train": encoded.losses, **result["encoding"]}, "task": task.outline()}

    return Stage(
        name="finetune",
        title=task.name,
        remark=task.remark(),
        recipe={
            "preset": preset,
            "model": stored.digest,
            "tokenizer": tokenizer_digest(tokenizer),
            "task": describe_task(task, {"train": train, **scored}),
            "mode": config.mode,
            "reinit": config.reinit,
            "max_length": max_length,
        },
        inputs={
            **stored.describe(),
            "data": config.data and str(config.data),
            "reference": config.reference and str(config.reference),
        },
        model=model,
        tokenizer=tokenizer,
        longest=max_length,
        training=training,
        objective=supervised(encoded.rows, train.labels.astype(int if task.classes else float), training),
        score=scores,
        scored_files=[predictions_file(split) for split in splits],
        card=finetuned_card,
        summary=summary,
    ).run(config)


if __name__ == "__main__":
    main(["finetune", *sys.argv[1:]])
