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
from prelingual.evaluation.analyses.rule_learning import advice, validate, verdict
from prelingual.model_cards.reproduce import UNNAMED_ARCHITECTURE
from prelingual.modeling.architectures import architecture_of
from prelingual.modeling.introspection import dropout_settings, sizes_of
from prelingual.modeling.loading import ROW_LENGTH, StoredModel, open_model, with_settings
from prelingual.modeling.objectives import Objective
from prelingual.modeling.processes import Processes
from prelingual.modeling.runtime import Runtime
from prelingual.modeling.saving import FullModel, new_model
from prelingual.runs import Json, Outcome
from prelingual.training.config import PretrainConfig
from prelingual.training.engine.sampling import exposure, language_modelling
from prelingual.training.engine.training_run import TrainingRun
from prelingual.training.recipes.presets import PRESETS
from prelingual.training.recipes.pretraining import PretrainingRecipe, resolve_pretraining

FINETUNING_SETTINGS = ("prelingual_max_length", "prelingual_readout")


def pretrain(config: PretrainConfig) -> Outcome:
    stored = open_model(config.from_) if config.from_ else None
    recipe = resolve_pretraining(config, stored.description if stored else None)
    if stored:
        stored.require_apart_from(config.out)
    text_tokenizer = stored.tokenizer if stored and reads_text(stored.tokenizer) else None
    corpus = recipe.open_corpus(open_reference(config.reference), text_tokenizer)
    model, tokenizer, about_model = _continued_model(recipe, corpus, stored) if stored else _new_model(recipe, corpus)
    model.config.update({ROW_LENGTH: corpus.longest + 2})
    training, objective = recipe.training, recipe.objective

    def scores(folder: Path, processes: Processes, runtime: Runtime, cost: Json) -> Json:
        if "text" in corpus.recipe:  # by which lm can tell that it would score what this run trained on
            processes.on_main(lambda: Fingerprint.of(corpus).save(folder / FINGERPRINT))
        validation, learned = validate(model, corpus, bool(training.steps or stored), processes, runtime)
        met = processes.on_main(lambda: exposure(corpus, training, cost["tokens"]))
        return {"metrics": {"validation": validation}, "learned": learned, "corpus": met}

    return TrainingRun(
        name="pretrain",
        title=corpus.title,
        recipe={
            "preset": recipe.preset,
            **about_model,
            "corpus": {**corpus.recipe, "digest": corpus.digest},
            "objective": objective.recipe,
        },
        inputs={
            **(stored.describe() if stored else {}),
            "language": config.language,
            "published": corpus.published,
            "reference": config.reference and str(config.reference),
        },
        trainee=FullModel(model, tokenizer),
        longest=corpus.longest + 2,
        training=training,
        batches=language_modelling(
            corpus.block_sizes("train"), partial(corpus.block, "train"), corpus.vocab_size, training, objective
        ),
        score=scores,
        summary=partial(_summary, corpus.recipe, objective),
    ).run(config)


def _new_model(recipe: PretrainingRecipe, corpus: Corpus) -> tuple[Any, Tokenizer, Json]:
    """The model, its tokenizer, and what the run's recipe records of them."""
    sizes, training = {**PRESETS[recipe.preset].architecture, "vocab_size": corpus.vocab_size}, recipe.training
    model = new_model(
        recipe.architecture, recipe.objective, sizes, training.dropout, recipe.preset, training.seed, corpus.longest + 2
    )
    tokenizer = corpus.reference.tokenizer if corpus.reference else integer_tokenizer(corpus.vocab_size)
    return model, tokenizer, {"architecture": _with_type(sizes, recipe.architecture)}


def _continued_model(recipe: PretrainingRecipe, corpus: Corpus, stored: StoredModel) -> tuple[Any, Tokenizer, Json]:
    settings = {
        **dropout_settings(stored.config, recipe.training.dropout, None),
        **architecture_of(stored.config).objective_settings(recipe.objective),
    }
    config = with_settings(stored.config, settings)
    for key in FINETUNING_SETTINGS:
        vars(config).pop(key, None)
    torch.manual_seed(recipe.training.seed)  # for the head, which a fine-tuned model lacks
    model, _ = stored.load(recipe.objective.model_class(config), config, with_head=not stored.has_head)
    tokenizer = corpus.reference.tokenizer if corpus.reference else stored.tokenizer
    about = {
        "architecture": _with_type(sizes_of(config), recipe.architecture),
        "model": stored.digest,
        "tokenizer": tokenizer_digest(tokenizer),
        "reads_text": reads_text(tokenizer),
    }
    return model, tokenizer, about


def _with_type(sizes: Json, architecture: str) -> Json:
    return sizes if architecture == UNNAMED_ARCHITECTURE else {**sizes, "type": architecture}


def _summary(corpus: Json, objective: Objective, folder: Path, result: Json) -> str:
    scores, hidden = result["metrics"]["validation"], objective.wording["hidden_tokens"].strip("`")
    shuffled = f"{scores['shuffled_loss']:.2f} with the rows shuffled and " if "shuffled_loss" in scores else ""
    return (
        f"{folder}: validation loss {scores['loss']:.2f}. At {hidden} it is {scores['masked_loss']:.2f}, against "
        f"{shuffled}a uni-gram entropy of {scores['unigram_entropy']:.2f}.\n"
        f"{verdict(corpus, result)} {advice(corpus, result)}"
    ).rstrip()


if __name__ == "__main__":
    main(["pretrain", *sys.argv[1:]])
