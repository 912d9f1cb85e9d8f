"""Fine-tuning: `prelingual finetune`, or `accelerate launch training/finetune.py` with the same flags."""

import sys

from prelingual.cli import main
from prelingual.datasets_scripts.encoding import choose_tokenizer, encode
from prelingual.datasets_scripts.layout import POSITIONS
from prelingual.datasets_scripts.reference import Reference
from prelingual.datasets_scripts.tasks import find_task
from prelingual.datasets_scripts.tokens import tokenizer_digest
from prelingual.errors import require, require_range
from prelingual.evaluation.config import MIN_LENGTH
from prelingual.evaluation.score import describe_task, predictions_file, score, summary
from prelingual.model_cards.cards import finetuned_card
from prelingual.modeling.stored import open_model
from prelingual.runs import Json
from prelingual.training.config import FinetuneConfig
from prelingual.training.objectives import supervised
from prelingual.training.presets import PRESETS
from prelingual.training.stage import Stage


def finetune(config: FinetuneConfig) -> Json:
    task = find_task(config.task)
    stored = open_model(config.model)
    require(
        not config.out or config.out.resolve() != stored.folder.resolve(),
        f"--out {config.out} is the model's own folder. Choose another.",
    )
    reference = Reference.load(config.reference) if config.reference else None
    max_length = config.max_length or min(POSITIONS, stored.max_length)
    require_range("--max-length", max_length, MIN_LENGTH, stored.max_length)

    train = task.load("train", config.data)
    tokenizer = choose_tokenizer(task, stored.tokenizer, stored.config.vocab_size, reference, train)
    if config.holdout:  # the validation split is not even read, so no choice can lean on it
        split, (train, scored) = "holdout", train.hold_out(config.holdout)
    else:
        split, scored = "validation", task.load("validation", config.data)
    encoded = encode(task, train, tokenizer, max_length)
    splits = {split: encode(task, scored, tokenizer, max_length)}

    preset = config.preset or stored.preset or "paper"
    training = PRESETS[preset].finetuning_for(config, len(train))
    settings = {
        "hidden_dropout_prob": training.dropout,
        "attention_probs_dropout_prob": training.dropout,
        "classifier_dropout": training.head_dropout,
        "prelingual_max_length": max_length,
    }
    model = stored.for_training(settings, training.seed, reinit=config.reinit == "all")
    return Stage(
        name="finetune",
        title=task.name,
        recipe={
            "preset": preset,
            "model": stored.digest,
            "tokenizer": tokenizer_digest(tokenizer),
            "task": describe_task(task, {"train": train, split: scored}),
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
        objective=supervised(encoded, training),
        score=lambda folder, processes, runtime: score(model, task, splits, folder, processes, runtime.micro_batch),
        scored_files=[predictions_file(split)],
        card=finetuned_card,
        summary=summary,
    ).run(config)


if __name__ == "__main__":
    main(["finetune", *sys.argv[1:]])
