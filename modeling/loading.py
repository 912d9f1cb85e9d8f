"""Open the model that a user names, from a folder or the Hub. Pickled weights and remote code are never loaded."""

import copy
import warnings
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from tokenizers import Tokenizer
from transformers import CONFIG_MAPPING, AutoConfig
lazy from peft import PeftModel, utils

from prelingual.datasets_scripts.tokenization.tokenizer import has_ranked_ids
from prelingual.errors import InputError, first_line, require
from prelingual.modeling.architectures import (
    architecture_name,
    architecture_of,
    language_model_for,
    objective_of,
    objectives_for,
)
from prelingual.modeling.description import ModelDescription
from prelingual.modeling.introspection import classifier_for, head_names, is_nested, max_length_of, sizes_of
from prelingual.modeling.model_files import (
    ADAPTER,
    ADAPTER_CONFIG,
    ADAPTER_LINK,
    Location,
    find_adapter_base,
    locate,
    model_digest,
    read_link,
    read_object,
    require_readable_weights,
)
from prelingual.modeling.model_tokenizer import read_tokenizer
from prelingual.modeling.objectives import MASKED
from prelingual.modeling.saving import silence_transformers
from prelingual.runs import KEPT, Json, read_result, read_run

PRETRAINING_LENGTH = "prelingual_pretraining_length"
"""The config entry that records the longest pre-training row, including its two special tokens."""
ROLES_BY_PURPOSE = frozendict(
    start=("cls_token", "bos_token"), end=("sep_token", "eos_token"), mask=("mask_token",), unknown=("unk_token",)
)


@dataclass(frozen=True)
class StoredModel:
    """A model on disk, with its config and tokenizer. Its weights are read only when it is loaded."""

    name: str
    location: Location
    weights: Path
    """The folder with the full weights: the model's own, or for an adapter that of its base model."""
    link: Json | None
    """For an adapter, the contents of its `prelingual.json`. None for a full model."""
    config: Any
    tokenizer: Tokenizer
    roles: Json
    """The tokenizer's other settings: `pad_token` and the other special tokens, and `model_input_names`."""

    @property
    def folder(self) -> Path:
        return self.location.folder

    @cached_property
    def digest(self) -> str:
        return model_digest(self.folder)

    @property
    def max_length(self) -> int:
        return max_length_of(self.config)

    @property
    def trained_length(self) -> int | None:
        """The longest row of the model's latest training, without special tokens, or None if it was not recorded."""
        finetuning_length = getattr(self.config, "prelingual_max_length", None)
        if length := finetuning_length or getattr(self.config, PRETRAINING_LENGTH, None):
            return length - 2
        # Before version 0.4 only run.json recorded it. For a model in kept/step-N, that file is two folders up.
        folder = self.folder.absolute()
        run = read_run(folder.parents[1] if folder.parent.name == KEPT else folder)
        return run["recipe"]["corpus"]["parameters"]["max_length"] if run and "corpus" in run["recipe"] else None

    @property
    def preset(self) -> str | None:
        return getattr(self.config, "prelingual_preset", None)

    @property
    def symbols(self) -> str | None:
        """The name of the task, if the model was fine-tuned on a task of symbols and so reads only those."""
        return getattr(self.config, "prelingual_symbols", None)

    @property
    def has_head(self) -> bool:
        """Whether it has a classification or regression head."""
        return bool(self.link) or any(name.endswith("Classification") for name in self.config.architectures or ())

    @property
    def can_be_base(self) -> bool:
        """Whether stock peft can load an adapter on these files as they are.

        A nested config does not accept the `pad_token_id` that an adapter is loaded with, and an adapter's config
        cannot name a subfolder of a repository.
        """
        entries = read_object(self.weights / "config.json")
        lacks_start = self.config.is_encoder_decoder and "decoder_start_token_id" not in entries
        in_subfolder = self.location.hub and self.location.hub.subfolder
        return not (self.has_head or is_nested(self.config) or lacks_start or in_subfolder)

    @property
    def takes_segments(self) -> bool:
        """Whether it should receive `token_type_ids`, which tell the two texts of a pair apart."""
        has_types = (
            "token_type_ids" in self.roles["model_input_names"] and getattr(self.config, "type_vocab_size", 2) > 1
        )
        # In a model that also reads images, type 1 marks the tokens of an image.
        return has_types and not is_nested(self.config) and architecture_of(self.config).reads_token_types

    @property
    def description(self) -> ModelDescription:
        return ModelDescription(
            name=self.name,
            architecture=architecture_name(self.config),
            objective=objective_of(self.config),
            vocab_size=self.config.vocab_size,
            positions=self.max_length,
            sizes=sizes_of(self.config) if architecture_of(self.config).parts else {},
            preset=self.preset,
            has_ranked_ids=has_ranked_ids(self.tokenizer),
            can_pretrain=bool(objectives_for(architecture_name(self.config))) and not self.config.is_encoder_decoder,
            symbols=self.symbols,
        )

    def special_id(self, purpose: str) -> tuple[int, ...]:
        """Return the id of the model's start, end, mask or unknown token, as a tuple that is empty if it has none."""
        ids = (self.tokenizer.token_to_id(self.roles[role]) for role in ROLES_BY_PURPOSE[purpose] if role in self.roles)
        return tuple(number for number in ids if number is not None)[:1]

    def describe(self) -> Json:
        """Return entries for `run.json`: where the model was found, and the id of the run that made it."""
        parent = read_run(self.folder)
        commit = {"commit": self.location.hub.revision} if self.location.hub else {}
        return {"model": self.name, **commit, "parent": parent["id"] if parent else None}

    def load_masked_lm(self) -> Any:
        """Load it as a masked language model, or raise an error if it is not one."""
        model = self.description
        require(model.can_pretrain, f"{self.name} is a {model.architecture} model, whose masked tokens are not scored.")
        require(model.objective is MASKED, f"{self.name} is a causal model, which predicts no masked tokens.")
        model_class = MASKED.model_class(self.config)
        require(
            model_class.__name__ in (self.config.architectures or ()) and not self.link,
            f"{self.name} has no head for masked tokens. Name the pre-trained model, not a fine-tuned one.",
        )
        return self.load(model_class, self.config)[0]

    def load_encoder(self) -> Any:
        """Load the layers that read the input, without any head. Of an encoder-decoder, that is the encoder."""
        is_language_model = self.preset and not self.has_head
        model_class = language_model_for(self.config) if is_language_model else classifier_for(self.config)
        body = self.load(model_class, self.config, with_head=False)[0].base_model.eval()
        return getattr(body, "encoder", body) if self.config.is_encoder_decoder else body

    def require_not_overwritten_by(self, out: Path | None) -> None:
        """Raise an error if writing a run to `out` would overwrite this model."""
        require(
            not out or out.resolve() not in (self.folder.resolve(), self.weights.resolve()),
            f"--out {out} is the model's own folder. Choose another.",
        )
        require(
            not out or out.resolve() not in self.folder.resolve().parents[:2] or not read_run(out),
            f"--out {out} is the run that holds {self.name}. Choose another.",
        )

    def load_for_scoring(self, language: bool = False) -> Any:
        """Load it with its trained head: a language-model head if `language` is set, and otherwise a classifier."""
        model_class = language_model_for(self.config) if language else classifier_for(self.config)
        require(
            (self.link and not language) or (model_class and model_class.__name__ in (self.config.architectures or ())),
            f"{self.name} has no head for this task, so its scores would be noise. Run `prelingual finetune` first.",
        )
        return self.load(model_class, self.config)[0]

    def load(self, model_class: Any, config: Any, with_head: bool = True) -> tuple[Any, list[str]]:
        """Load the weights into `model_class`. Return the model and the names of its newly initialised weights.

        Missing weights are an error, except for the head and the pooler when `with_head` is False.
        """
        model, initialised = self._read(model_class, config, self._merged().state_dict() if self.link else None)
        head = () if with_head else (*head_names(model), f"{model.base_model_prefix}.pooler")
        if missing := sorted(name for name in initialised if not name.startswith(head)):
            raise InputError(f"The weights of {self.name} do not fit its config.json, starting with {missing[0]}.")
        return model, initialised

    def _read(self, model_class: Any, config: Any, state: Json | None = None) -> tuple[Any, list[str]]:
        source = {"state_dict": state} if state else {"use_safetensors": True}
        try:
            model, report = model_class.from_pretrained(
                None if state else self.weights,
                config=config,
                dtype=torch.float32,
                ignore_mismatched_sizes=True,
                output_loading_info=True,
                **source,
            )
        except Exception as error:  # each architecture rejects a bad config in its own way
            raise InputError(
                f"Cannot load the weights of {self.name} as its config.json describes them: {first_line(error)}"
            ) from None
        return model, [*report["missing_keys"], *(name for name, *_ in report["mismatched_keys"])]

    def _merged(self) -> Any:
        """Return the base model with this adapter merged into it."""
        with torch.random.fork_rng([]), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Unsupported layer type")
            base, _ = self._read(classifier_for(self.config), self.config)
            try:
                model = PeftModel.from_pretrained(base, self.folder, torch_device="cpu").merge_and_unload()
            except Exception as error:  # peft does not check its files, and fails with errors of many kinds
                raise InputError(
                    f"Cannot read the adapter of {self.name} ({ADAPTER_CONFIG}, {ADAPTER}): {first_line(error)}"
                ) from None
        for name, module in list(model.named_modules()):  # merging leaves the head in its wrapper
            if isinstance(module, utils.ModulesToSaveWrapper):
                model.set_submodule(name, module.modules_to_save["default"])
        return model


def open_model(name: str, offline: bool = False) -> StoredModel:
    """Find a model by its folder or Hub id, and read and check its config and tokenizer."""
    silence_transformers()
    location = locate(name, offline)
    folder = location.folder
    require(
        not read_run(folder) or read_result(folder),
        f"The run in {name} has not finished. Run its command again to resume it.",
    )
    link = read_link(folder)
    require_readable_weights(folder)
    weights = find_adapter_base(name, folder, link, offline) if link else folder
    config = _read_config(name, weights)
    if link:
        try:
            config = with_settings(config, link["settings"])
        except Exception as error:  # a config checks its entries, and raises errors of many kinds
            raise InputError(f"Cannot use the settings in {folder / ADAPTER_LINK}: {first_line(error)}") from None
    require(
        any(weights.glob("model*.safetensors")), f"{name} has no model.safetensors. Pickled weights are not loaded."
    )
    tokenizer, roles = read_tokenizer(name, folder, config)
    tokens = tokenizer.get_vocab_size()
    require(tokens <= config.vocab_size, f"{name} has {tokens:,} tokens, but embedding rows for {config.vocab_size:,}.")
    _set_padding_id(config, tokenizer.token_to_id(roles["pad_token"]))
    return StoredModel(name, location, weights, link, config, tokenizer, roles)


def with_settings(config: Any, settings: Json) -> Any:
    """Return a copy of a `transformers` config with these entries changed, also in a nested text config."""
    config = copy.deepcopy(config)
    config.update(settings)
    config.id2label = {int(number): name for number, name in config.id2label.items()}  # JSON's keys are strings
    text = config.get_text_config()
    text.update({key: getattr(config, key) for key in settings if hasattr(text, key)})
    return config


def _read_config(name: str, folder: Path) -> Any:
    require(
        not (folder / ADAPTER_CONFIG).is_file(),
        f"{name} is an adapter that prelingual did not make: it has no {ADAPTER_LINK}. Merge it first.",
    )
    file = folder / "config.json"
    require(file.is_file(), f"{name} holds no model: it has no config.json.")
    model_type = read_object(file).get("model_type")
    require(isinstance(model_type, str), f"{file} does not name a model_type.")
    require(
        model_type in CONFIG_MAPPING,
        f"{name} is a {model_type} model, which transformers does not include. Remote code is not run.",
    )
    try:
        config = AutoConfig.from_pretrained(folder, trust_remote_code=False)
        text = config.get_text_config()
    except Exception as error:  # a config checks its entries, and raises errors of many kinds
        raise InputError(f"Cannot read {file}: {' '.join(str(error).split())}") from None
    require(
        classifier_for(config) or hasattr(config, "prelingual_preset"),
        f"{name} is a {model_type} model, for which transformers has no text classifier.",
    )
    require(
        getattr(text, "vocab_size", None),
        f"{name} is a {model_type} model with no vocabulary: its config.json has no vocab_size. "
        "prelingual needs a table of token embeddings and a fast tokenizer.",
    )
    require(set(config.id2label) == set(range(config.num_labels)), f"id2label in {file} does not count up from 0.")
    config.vocab_size = text.vocab_size  # a nested config has none of its own
    return config


def _set_padding_id(config: Any, tokenizer_padding: int | None) -> None:
    """Use the tokenizer's padding id if the config has none, or one with no embedding row, such as early Llamas' -1."""
    text = config.get_text_config()
    rows = range(text.vocab_size)
    if getattr(text, "pad_token_id", None) not in rows:
        text.pad_token_id = tokenizer_padding
    if getattr(config, "pad_token_id", None) not in rows:
        config.pad_token_id = text.pad_token_id
    if config.is_encoder_decoder and not hasattr(config, "decoder_start_token_id"):
        config.decoder_start_token_id = config.pad_token_id  # as T5 does, though its config has no default for it
