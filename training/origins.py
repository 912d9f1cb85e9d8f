"""The model that pre-training starts from: a new one, or the one that `--from` names."""

from typing import Any, NamedTuple

import torch
from tokenizers import Tokenizer

from prelingual.datasets_scripts.corpus import Corpus
from prelingual.datasets_scripts.sources import open_reference
from prelingual.datasets_scripts.tokens import integer_tokenizer, reads_text, tokenizer_digest
from prelingual.modeling.architectures import dropout_settings, is_causal, language_model_for, sizes_of
from prelingual.modeling.models import new_model
from prelingual.modeling.stored import ROW_LENGTH, open_model, with_settings
from prelingual.runs import Json
from prelingual.training.config import PretrainConfig
from prelingual.training.continuing import objective_after, require_room
from prelingual.training.corpora import DEFAULT_PRESET, corpus_for
from prelingual.training.presets import PRESETS, Training

OF_FINE_TUNING = ("prelingual_max_length", "prelingual_readout")


class Origin(NamedTuple):
    model: Any
    tokenizer: Tokenizer
    corpus: Corpus
    training: Training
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
