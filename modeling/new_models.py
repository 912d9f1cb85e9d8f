"""Create a language model with fresh weights, of any architecture that `transformers` has and at any size."""

from dataclasses import dataclass
from functools import cached_property
from math import gcd
from typing import Any

lazy import psutil
lazy import torch
lazy from transformers import CONFIG_MAPPING

from prelingual.datasets_scripts.tokenization.special_tokens import BOS, EOS, FIRST_ID, MASK, PAD, POSITIONS
from prelingual.digests import digest
from prelingual.errors import InputError, require
from prelingual.model_cards.reproduce import UNNAMED_ARCHITECTURE
from prelingual.modeling.architectures import architecture_named, model_type_of
from prelingual.modeling.objectives import Objective
from prelingual.runs import Json
lazy from prelingual.modeling.gpus import has_gpu
lazy from prelingual.modeling.introspection import (
    FEED_FORWARD_SIZES,
    dropout_settings,
    head_size_of,
    max_length_of,
    sizes_of,
)
lazy from prelingual.modeling.saving import silence_transformers

SIZE_FLAGS = frozendict(num_hidden_layers="layers", hidden_size="width", num_attention_heads="heads")
"""The sizes that a flag of `pretrain` sets."""
TOKEN_IDS = frozendict(bos_token_id=BOS, pad_token_id=PAD, eos_token_id=EOS)
OTHER_TOKEN_IDS = frozendict(
    cls_token_id=BOS, sep_token_id=EOS, mask_token_id=MASK, bos_index=BOS, pad_index=PAD, eos_index=EOS
)
"""Special tokens that only some configs have."""
HEAD_SIZES = ("head_dim", "d_head", "query_pre_attn_scalar", "rotary_dim")
"""The names under which configs repeat the size of an attention head."""
BYTES_PER_PARAMETER = 16  # the weight, its gradient and AdamW's two moments


@dataclass(frozen=True)
class Blueprint:
    """The architecture and size of a model that is yet to be made."""

    architecture: str
    objective: Objective
    sizes: Json
    """Sizes under the names that RoBERTa's config uses. With `copied`, only those that are to change."""
    copied: Json | None = None
    """The entries of the config.json that `--model-config` names."""

    @cached_property
    def all_sizes(self) -> Json:
        if self.copied is None:
            return self.sizes
        sizes = sizes_of(self.config(FIRST_ID + 1))
        del sizes["vocab_size"]
        return {**sizes, "config": digest([self.copied, self.sizes])}

    def recipe(self, vocab_size: int) -> Json:
        return describe_architecture({**self.all_sizes, "vocab_size": vocab_size}, self.architecture)

    def config(self, vocab_size: int, longest: int = 0) -> Any:
        """Return the `transformers` config, with positions for rows of `longest` tokens."""
        silence_transformers()
        entry, config_class = architecture_named(self.architecture), CONFIG_MAPPING[model_type_of(self.architecture)]
        template = config_class(**self.copied or {})
        settings = {**(self.copied or {}), **_size_settings(template, self.sizes, self.copied is not None)}
        if self.copied is None:
            settings |= {"tie_word_embeddings": True, **entry.new_settings(self.sizes)}
        settings |= {name: number for name, number in OTHER_TOKEN_IDS.items() if hasattr(template, name)}
        config = config_class(
            **settings | entry.objective_settings(self.objective, template) | {**TOKEN_IDS, "vocab_size": vocab_size}
        )
        missing = max(POSITIONS, longest) - max_length_of(config)
        if (getattr(config, "max_position_embeddings", None) or 0) > 0 and (missing > 0 or self.copied is None):
            config.max_position_embeddings += missing
        return config

    def check(self, vocab_size: int = FIRST_ID + 1) -> int:
        """Raise an error unless the model can be built at this size. Return its number of parameters."""
        try:
            config = self.config(vocab_size)
            with torch.device("meta"):
                parameters = self.objective.model_class(config)(config).num_parameters()
            built = sizes_of(config)
        except Exception as error:  # each architecture rejects a size in its own way
            raise self._refusal(error) from None
        require(
            not config.is_encoder_decoder and config.get_text_config() is config,
            f"{self.architecture} is made of several models, and only a single encoder or decoder can be pre-trained.",
        )
        for name in SIZE_FLAGS.keys() & self.sizes.keys():
            if built[name] != self.sizes[name]:
                raise self._refusal(f"its {name} comes out as {built[name]}")
        head_size = head_size_of(config)
        if getattr(config, "rope_parameters", None) and head_size % 2:
            raise self._refusal(f"rotary positions need heads of an even size, and these have {head_size}")
        return parameters

    def build(self, vocab_size: int, longest: int, dropout: float | None, preset: str, seed: int) -> Any:
        """Return the model, with weights that depend only on the seed."""
        needed, memory = BYTES_PER_PARAMETER * self.check(vocab_size), psutil.virtual_memory().total
        if has_gpu():
            memory = torch.cuda.get_device_properties().total_memory
        if needed > memory:
            raise self._refusal(f"training it takes {needed / 1e9:,.0f} GB, and this machine has {memory / 1e9:,.0f}")
        config = self.config(vocab_size, longest)
        # The preset is stored in config.json, so that it survives a copy or an upload.
        config.update({**dropout_settings(config, dropout, None), "prelingual_preset": preset})
        torch.manual_seed(seed)
        model = self.objective.model_class(config)(config)
        architecture_named(self.architecture).initialise_body(model)
        self._try(model)
        return model

    def _try(self, model: Any) -> None:
        """Run two rows that differ in their last token. A causal model that saw it earlier would get a false loss."""
        rows = torch.tensor([[BOS, *[FIRST_ID] * 6, last] for last in (EOS, FIRST_ID)])
        try:
            with torch.no_grad():
                first, second = model.eval()(input_ids=rows, attention_mask=torch.ones_like(rows)).logits[:, :-1]
        except Exception as error:  # some sizes fail only in the forward pass
            raise self._refusal(error) from None
        require(
            torch.allclose(first, second, rtol=1e-4, atol=1e-5) or not self.objective.causal,
            f"This {self.architecture} model sees later tokens, so it cannot be trained with the causal objective.",
        )

    def _refusal(self, reason: Exception | str) -> InputError:
        size = " ".join(f"--{flag} {self.sizes[name]}" for name, flag in SIZE_FLAGS.items() if name in self.sizes)
        text = " ".join(str(reason).split())[:300].rstrip(".")
        return InputError(f"Cannot build {self.architecture} with {size or 'this config'}: {text}.")


def describe_architecture(sizes: Json, architecture: str) -> Json:
    """Add the architecture's name to its sizes, except for RoBERTa, which stored recipes leave unnamed."""
    return sizes if architecture == UNNAMED_ARCHITECTURE else {**sizes, "type": architecture}


def _size_settings(template: Any, sizes: Json, is_copy: bool) -> Json:
    """Translate sizes into the entries of the config `template`, including those that follow from them."""
    old = sizes_of(template)
    layers, width, heads = ((old | sizes)[name] for name in SIZE_FLAGS)
    settings = {name: sizes[name] for name in SIZE_FLAGS if name in sizes}
    if "initializer_range" in sizes:
        settings |= dict.fromkeys(("initializer_range", "init_std"), sizes["initializer_range"])
    if "hidden_size" in sizes:
        inner = sizes.get("intermediate_size") or old["intermediate_size"] * width // old["hidden_size"]
        settings |= dict.fromkeys(FEED_FORWARD_SIZES, inner)
        settings |= dict.fromkeys(("embedding_size", "pooler_hidden_size", "word_embed_proj_dim"), width)
    if sizes.keys() & {"hidden_size", "num_attention_heads"}:
        if width % heads:
            raise ValueError(f"a width of {width} cannot be divided among {heads} heads")
        settings |= dict.fromkeys(HEAD_SIZES, width // heads)
        shared_heads = getattr(template, "num_key_value_heads", None) if is_copy else None
        settings["num_key_value_heads"] = gcd(heads, shared_heads or heads)
    if is_copy and "num_hidden_layers" in sizes and (kinds := getattr(template, "layer_types", None)):
        settings["layer_types"] = [kinds[layer % len(kinds)] for layer in range(layers)]
    known = vars(template)
    renamed = {template.attribute_map.get(name, name): value for name, value in settings.items()}
    return {name: value for name, value in renamed.items() if name in known}
