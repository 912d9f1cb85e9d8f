"""The model that pre-training starts from: a new one, or the one that `--from` names."""

import sys
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from tokenizers import Tokenizer

from prelingual.cli import main
from prelingual.datasets_scripts.corpora.contamination import FINGERPRINT, Fingerprint
from prelingual.datasets_scripts.corpora.corpus import BLOCK_TOKENS, Corpus
from prelingual.datasets_scripts.corpora.opening import open_reference
from prelingual.datasets_scripts.tokenization.special_tokens import FIRST_ID
from prelingual.datasets_scripts.tokenization.tokenizer import integer_tokenizer, reads_text, tokenizer_digest
from prelingual.evaluation.analyses.rule_learning import advice, validate, verdict
from prelingual.modeling.architectures.base import dropout_settings, is_causal, language_model_for, sizes_of
from prelingual.modeling.loading import ROW_LENGTH, open_model, with_settings
from prelingual.modeling.objectives import MASKING
from prelingual.modeling.processes import Processes
from prelingual.modeling.runtime import Runtime
from prelingual.modeling.saving import FullModel, new_model
from prelingual.runs import Json, Outcome
from prelingual.training.config import PretrainConfig
from prelingual.training.engine.sampling import RowOrder, language_modelling
from prelingual.training.engine.training_run import TrainingRun
from prelingual.training.recipes.presets import PRESETS, Hyperparameters
from prelingual.training.recipes.pretraining import DEFAULT_PRESET, corpus_for, objective_after, require_room

OF_FINE_TUNING = ("prelingual_max_length", "prelingual_readout")


class Origin(NamedTuple):
    model: Any
    tokenizer: Tokenizer
    corpus: Corpus
    training: Hyperparameters
    recipe: Json
    inputs: Json


def origin_of(config: PretrainConfig) -> Origin:
    origin = _stored(config, config.from_) if config.from_ else _new(config)
    origin.model.config.update({ROW_LENGTH: origin.corpus.longest + 2})
    return origin


def _new(config: PretrainConfig) -> Origin:
    preset = config.preset or DEFAULT_PRESET
    training = PRESETS[preset].pretraining.with_flags(config)
    corpus = corpus_for(config, open_reference(config.reference))
    sizes, (kind, objective) = {**PRESETS[preset].architecture, "vocab_size": corpus.vocab_size}, config.new_model
    model = new_model(kind, objective == "causal", sizes, training.dropout, preset, training.seed, corpus.longest + 2)
    tokenizer = corpus.reference.tokenizer if corpus.reference else integer_tokenizer(corpus.vocab_size)
    return Origin(model, tokenizer, corpus, training, {"preset": preset, "architecture": _typed(sizes, kind)}, {})


def _stored(config: PretrainConfig, name: str) -> Origin:
    stored = open_model(name)
    stored.require_language_model()
    stored.require_apart_from(config.out)
    kind, rows = stored.config.model_type.replace("_", "-"), stored.config.vocab_size
    causal = objective_after(config, name, kind, "causal" if is_causal(stored.config) else "mlm") == "causal"
    preset = config.preset or stored.preset or DEFAULT_PRESET
    training, own = PRESETS[preset].pretraining.with_flags(config), stored.tokenizer
    corpus = corpus_for(config, open_reference(config.reference), preset, rows, own if reads_text(own) else None)
    require_room(name, rows, stored.max_length, corpus.title, corpus.vocab_size, corpus.longest)
    settings = {
        **dropout_settings(stored.config, training.dropout, None),
        **({"is_decoder": causal} if kind == "roberta" else {}),
    }
    changed = with_settings(stored.config, settings)
    for key in OF_FINE_TUNING:
        vars(changed).pop(key, None)
    torch.manual_seed(training.seed)  # for the head, which a fine-tuned model lacks
    model, _ = stored.load(language_model_for(changed), changed, with_head=not stored.has_head)
    tokenizer = corpus.reference.tokenizer if corpus.reference else own
    recipe = {"preset": preset, "architecture": _typed(sizes_of(changed), kind), "model": stored.digest}
    return Origin(
        model,
        tokenizer,
        corpus,
        training,
        {**recipe, "tokenizer": tokenizer_digest(tokenizer), "reads_text": reads_text(tokenizer)},
        stored.describe(),
    )


def _typed(sizes: Json, kind: str) -> Json:
    return sizes if kind == "roberta" else {**sizes, "type": kind}


COUNTED_TOKENS = 200_000_000  # by when the rarest token of any usual vocabulary has been met


def exposure(corpus: Corpus, training: Hyperparameters, tokens: int) -> Json:
    """Counted by going over the first epoch's rows again, so that a checkpoint need hold no tally.

    `tokens` are all that the run took, with each row's two special ones.
    """
    sizes = corpus.block_sizes("train")
    order, drawn = RowOrder(sizes, partial(corpus.block, "train"), training.seed), training.steps * training.batch_size
    repeats, part = drawn > sum(sizes), BLOCK_TOKENS // corpus.longest
    distinct = sum(sizes) if repeats else min(drawn, COUNTED_TOKENS // corpus.longest)
    counts = np.zeros(corpus.vocab_size, np.int64)
    for first in range(0, distinct, part):
        rows, _ = order.between(first, min(first + part, distinct))
        counts += np.bincount(rows.ids, minlength=len(counts))
    return {
        "distinct_tokens": int(counts.sum()) if repeats else tokens - 2 * drawn,
        "epochs": drawn / sum(sizes),
        "vocabulary_used": float(np.mean(counts[FIRST_ID:] > 0)),
    }


def pretrain(config: PretrainConfig) -> Outcome:
    model, tokenizer, corpus, training, recipe, inputs = origin_of(config)
    causal = is_causal(model.config)

    def scores(folder: Path, processes: Processes, runtime: Runtime, cost: Json) -> Json:
        if "text" in corpus.recipe:  # by which lm can tell that it would score what this run trained on
            processes.on_main(lambda: Fingerprint.of(corpus).save(folder / FINGERPRINT))
        validation, learned = validate(model, corpus, bool(training.steps or config.from_), processes, runtime)
        met = processes.on_main(lambda: exposure(corpus, training, cost["tokens"]))
        return {"metrics": {"validation": validation}, "learned": learned, "corpus": met}

    return TrainingRun(
        name="pretrain",
        title=corpus.title,
        recipe={
            **recipe,
            "corpus": {**corpus.recipe, "digest": corpus.digest},
            "objective": {"name": "causal"} if causal else {"name": "mlm", **MASKING},
        },
        inputs={
            **inputs,
            "language": config.language,
            "published": corpus.published,
            "reference": config.reference and str(config.reference),
        },
        trainee=FullModel(model, tokenizer),
        longest=corpus.longest + 2,
        training=training,
        objective=language_modelling(
            corpus.block_sizes("train"), partial(corpus.block, "train"), corpus.vocab_size, training, causal
        ),
        score=scores,
        summary=partial(_summary, corpus.recipe, causal),
    ).run(config)


def _summary(corpus: Json, causal: bool, folder: Path, result: Json) -> str:
    scores, hidden = result["metrics"]["validation"], "the rows' own tokens" if causal else "<mask>"
    shuffled = f"{scores['shuffled_loss']:.2f} with the rows shuffled and " if "shuffled_loss" in scores else ""
    return (
        f"{folder}: validation loss {scores['loss']:.2f}. At {hidden} it is {scores['masked_loss']:.2f}, against "
        f"{shuffled}a uni-gram entropy of {scores['unigram_entropy']:.2f}.\n"
        f"{verdict(corpus, result)} {advice(corpus, result)}"
    ).rstrip()


if __name__ == "__main__":
    main(["pretrain", *sys.argv[1:]])
