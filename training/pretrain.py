"""Pre-training: `prelingual pretrain`, or `accelerate launch training/pretrain.py` with the same flags."""

import sys
from functools import partial
from pathlib import Path
from typing import Any

import torch
from tokenizers import Tokenizer

from prelingual.cli import main
from prelingual.datasets_scripts.corpora.contamination import FINGERPRINT, Fingerprint
from prelingual.datasets_scripts.corpora.corpus import Corpus
from prelingual.datasets_scripts.corpora.opening import open_reference
from prelingual.datasets_scripts.tokenization.tokenizer import integer_tokenizer, reads_text, tokenizer_digest
from prelingual.evaluation.analyses.rule_learning import advice, validate, validation_curve, verdict
from prelingual.modeling.architectures import architecture_of
from prelingual.modeling.introspection import dropout_settings, sizes_of
from prelingual.modeling.loading import PRETRAINING_LENGTH, StoredModel, open_model, with_settings
from prelingual.modeling.new_models import describe_architecture
from prelingual.modeling.objectives import Objective
from prelingual.modeling.processes import Processes
from prelingual.modeling.runtime import Runtime
from prelingual.modeling.saving import FullModel
from prelingual.runs import Json, Outcome
from prelingual.training.config import PretrainConfig
from prelingual.training.engine.growing_rows import GrowingRows
from prelingual.training.engine.sampling import corpus_coverage, corpus_rows, language_modeling_batches
from prelingual.training.engine.training_run import TrainingRun
from prelingual.training.recipes.pretraining import PretrainingRecipe, resolve_pretraining

FINETUNING_SETTINGS = ("prelingual_max_length", "prelingual_readout")
"""Entries that `finetune` adds to a model's config. They no longer apply once the model is pre-trained again."""


def pretrain(config: PretrainConfig) -> Outcome:
    """Pre-train a model on a language, measure what it learned, and save it with its model card."""
    # Configure: fill in the defaults from the preset, or from the model that --from names.
    stored = open_model(config.from_) if config.from_ else None
    recipe = resolve_pretraining(config, stored.description if stored else None)
    if stored:
        stored.require_not_overwritten_by(config.out)

    # Load the corpus and the model.
    text_tokenizer = stored.tokenizer if stored and reads_text(stored.tokenizer) else None
    corpus = recipe.open_corpus(open_reference(config.reference), text_tokenizer)
    model, tokenizer, model_recipe = _load_model(recipe, corpus, stored) if stored else _new_model(recipe, corpus)
    max_length = corpus.longest + 2  # with <s> and </s>
    model.config.update({PRETRAINING_LENGTH: max_length})
    training = recipe.training
    batches = language_modeling_batches(
        corpus_rows(corpus, training), corpus.vocab_size, training, recipe.objective, config.output_only
    )
    growing = GrowingRows(corpus, training)

    # Train, score, save the model and write its card.
    return TrainingRun(
        command="pretrain",
        title=corpus.title,
        recipe={
            "preset": recipe.preset,
            **model_recipe,
            "corpus": {**corpus.recipe, "digest": corpus.digest},
            "objective": recipe.objective.recipe(training.mask_rate),
            **({"short_rows": "drawn" if growing.are_drawn else "cut"} if growing.steps else {}),
        },
        inputs={
            **(stored.describe() if stored else {}),
            "language": config.language,
            "published": corpus.published,
            "reference": str(config.reference) if config.reference else None,
        },
        trainable=FullModel(model, tokenizer),
        max_length=max_length,
        training=recipe.training,
        batches=batches,
        curve_point=validation_curve(model, corpus, config.output_only),
        score=partial(_score, model, corpus, recipe),
        summary=partial(_summary, corpus.recipe, recipe.objective),
    ).run(config)


def _new_model(recipe: PretrainingRecipe, corpus: Corpus) -> tuple[Any, Tokenizer, Json]:
    """Return a model with fresh weights, its tokenizer, and their entries in the run's recipe."""
    training = recipe.training
    model = recipe.blueprint.build(
        corpus.vocab_size, corpus.longest + 2, training.dropout, recipe.preset, training.seed
    )
    tokenizer = corpus.reference.tokenizer if corpus.reference else integer_tokenizer(corpus.vocab_size)
    return model, tokenizer, {"architecture": recipe.blueprint.recipe(corpus.vocab_size)}


def _load_model(recipe: PretrainingRecipe, corpus: Corpus, stored: StoredModel) -> tuple[Any, Tokenizer, Json]:
    """Return the model that `--from` names, its tokenizer, and their entries in the run's recipe."""
    settings = {
        **dropout_settings(stored.config, recipe.training.dropout, None),
        **architecture_of(stored.config).objective_settings(recipe.objective, stored.config),
    }
    config = with_settings(stored.config, settings)
    for key in FINETUNING_SETTINGS:
        vars(config).pop(key, None)
    torch.manual_seed(recipe.training.seed)  # a fine-tuned model has no language-model head, so one is drawn here
    model, _ = stored.load(recipe.objective.model_class(config), config, with_head=not stored.has_head)
    tokenizer = corpus.reference.tokenizer if corpus.reference else stored.tokenizer
    model_recipe = {
        "architecture": describe_architecture(sizes_of(config), recipe.architecture),
        "model": stored.digest,
        "tokenizer": tokenizer_digest(tokenizer),
        "reads_text": reads_text(tokenizer),
    }
    return model, tokenizer, model_recipe


def _score(
    model: Any,
    corpus: Corpus,
    recipe: PretrainingRecipe,
    folder: Path,
    processes: Processes,
    runtime: Runtime,
    cost: Json,
) -> Json:
    """Validate the trained model, and return its scores for `result.json`."""
    if "text" in corpus.recipe:  # the fingerprint lets the task `lm` refuse to score text that this run trained on
        processes.on_main(lambda: Fingerprint.of(corpus).save(folder / FINGERPRINT))
    is_trained = bool(recipe.training.steps or recipe.start)
    validation, learned = validate(model, corpus, is_trained, recipe.config.output_only, processes, runtime)
    coverage = processes.on_main(lambda: corpus_coverage(corpus, recipe.training, cost["tokens"]))
    return {"metrics": {"validation": validation}, "learned": learned, "corpus": coverage}


def _summary(corpus: Json, objective: Objective, folder: Path, result: Json) -> str:
    """Build the lines that the command prints at its end."""
    scores = result["metrics"]["validation"]
    hidden_tokens = objective.wording["hidden_tokens"].strip("`")
    shuffled = f"{scores['shuffled_loss']:.2f} with the rows shuffled and " if "shuffled_loss" in scores else ""
    lowest = f" The lowest possible is {scores['lowest_loss']:.2f}." if "lowest_loss" in scores else ""
    accuracy = ""
    if "rule_accuracy" in scores:
        accuracy = f"It gets {scores['rule_accuracy']:.0%} of the tokens that the rule determines. "
    return (
        f"{folder}: validation loss {scores['loss']:.2f}. "
        f"At {hidden_tokens} it is {scores['masked_loss']:.2f}, against "
        f"{shuffled}a uni-gram entropy of {scores['unigram_entropy']:.2f}.{lowest}\n"
        f"{accuracy}{verdict(corpus, result)} {advice(corpus, result)}"
    ).rstrip()


if __name__ == "__main__":
    main(["pretrain", *sys.argv[1:]])
