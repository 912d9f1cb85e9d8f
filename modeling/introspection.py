"""Read facts from the config or the modules of any `transformers` model, whatever its architecture.

A model that also reads images, such as Gemma 3, nests its sizes in a text config. `get_text_config()` returns that, and
for any other model the config itself.
"""

import re
from typing import Any

from torch import nn
from transformers import (
    MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING,
    MODEL_FOR_TOKEN_CLASSIFICATION_MAPPING,
)

from prelingual.datasets_scripts.tokenization.special_tokens import MAX_POSITIONS
from prelingual.runs import Json

COUNT_FROM_PADDING = re.compile(r".*roberta.*|camembert|data2vec-text|esm|ibert|longformer|luke|mpnet|xmod")
"""The model types that number their positions from the padding id plus one."""
FEED_FORWARD_SIZES = (
    *("intermediate_size", "n_inner", "ffn_dim", "hidden_dim", "dff", "ffn_hidden_size", "decoder_ffn_dim"),
    *("d_ff", "moe_intermediate_size", "shared_expert_intermediate_size"),
)
"""The names that configs have for the width of their feed-forward layers."""


def readout_of(config: Any) -> str:
    """Return the `--readout` that a model was fine-tuned with: "stock" or "mean"."""
    return getattr(config, "prelingual_readout", "stock")


def classifier_for(config: Any) -> Any:
    """Return the `transformers` classifier class for this config, or None if there is none.

    The readout `mean` uses the token classifier, which for T5 has no decoder.
    """
    by_mean = readout_of(config) == "mean"
    classes = MODEL_FOR_TOKEN_CLASSIFICATION_MAPPING if by_mean else MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING
    return classes.get(type(config), None)


def is_nested(config: Any) -> bool:
    return config.get_text_config() is not config


def has_language_head(model: Any) -> bool:
    """Every model that prelingual runs is a classifier or a language model, whose classes have no common name."""
    return not type(model).__name__.endswith("Classification")


def sizes_of(config: Any) -> Json:
    """Return a model's sizes under the names that RoBERTa's config uses."""
    names = ("num_hidden_layers", "hidden_size", "num_attention_heads", "vocab_size")
    inner = next(filter(None, (getattr(config, name, None) for name in FEED_FORWARD_SIZES)), 4 * config.hidden_size)
    return {**{name: getattr(config, name) for name in names}, "intermediate_size": inner}


def head_size_of(config: Any) -> int:
    return getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads


def max_length_of(config: Any) -> int:
    """Return the most tokens that the model has positions for."""
    rows = getattr(config.get_text_config(), "max_position_embeddings", None)
    if rows is None or rows < 0:  # T5 and XLNet have only relative positions
        return MAX_POSITIONS
    return rows - (config.pad_token_id + 1 if COUNT_FROM_PADDING.fullmatch(config.model_type) else 0)


def dropout_settings(config: Any, body: float | None, head: float | None) -> Json:
    """Return config entries that set the dropout of the body and of the head, whatever this config calls them.

    A rate of None leaves those entries as they are.
    """
    names = [
        name
        for name, value in (config.get_text_config().to_dict() | config.to_dict()).items()
        if re.search("dropout|pdrop", name) and not isinstance(value, bool)
    ]
    rates = {name: head if re.search("classif|summary|cls|pooler", name) else body for name in names}
    return {name: float(rate) for name, rate in rates.items() if rate is not None}


def embedding_init_std(config: Any) -> float:
    """Return the standard deviation with which a new model's embeddings are initialised."""
    names = ("prelingual_embedding_std", "initializer_range", "init_std", "initializer_factor")
    text = config.get_text_config()
    return next((getattr(text, name) for name in names if hasattr(text, name)), 0.02)


def head_names(model: Any) -> list[str]:
    """Return the names of the head's modules: those that have parameters and are not the pre-trained body."""
    return [
        name
        for name, part in model.named_children()
        if part is not model.base_model and any(True for _ in part.parameters())
    ]


def is_norm(module: nn.Module) -> bool:
    """Return whether this is a normalisation layer with weights.

    It goes by the class's name, since T5 and Llama define their own. SqueezeBERT's and MobileBERT's count too.
    """
    return type(module).__name__.endswith("Norm") and any(True for _ in module.parameters(recurse=False))


def attention_blocks(model: Any) -> int:
    """Count the attention blocks. An encoder-decoder has three to a layer: one in the encoder, two in the decoder."""
    decodes = model.config.is_encoder_decoder and readout_of(model.config) == "stock"
    return getattr(model.config.get_text_config(), "num_hidden_layers", 12) * (3 if decodes else 1)


def uses_gradient_checkpointing(model: Any) -> bool:
    """Ask the modules, because the model's own property for this has different names in different versions."""
    return any(getattr(module, "gradient_checkpointing", False) for module in model.modules())
