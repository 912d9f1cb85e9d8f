"""Opening the MODEL that a user names: a folder, or a model on the Hub. No pickle and no remote code is loaded."""

import copy
import warnings
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from tokenizers import Tokenizer, processors
from transformers import CONFIG_MAPPING, AutoConfig, AutoTokenizer
lazy from peft import PeftModel, utils

from prelingual.datasets_scripts.tokenization.tokenizer import has_ranked_ids
from prelingual.errors import InputError, first_line, require
from prelingual.files import read_json
from prelingual.modeling.architectures import architecture_name, architecture_of, language_model_for, objective_of
from prelingual.modeling.description import ModelDescription
from prelingual.modeling.introspection import classifier_for, head_names, max_length_of
from prelingual.modeling.model_files import ADAPTER_CONFIG, ADAPTER_LINK, Location, base_of, locate, model_digest
from prelingual.modeling.objectives import MASKED
from prelingual.modeling.saving import quieten_transformers
from prelingual.runs import KEPT, Json, read_result, read_run

ROW_LENGTH = "prelingual_pretraining_length"
"""In a model's config: the longest row of its pre-training, with the two special tokens."""


@dataclass(frozen=True)
class StoredModel:
    name: str
    location: Location
    weights: Path
    """Its folder, or an adapter's base."""
    link: Json | None
    config: Any
    tokenizer: Tokenizer
    roles: Json
    """Which token pads, and so on: the rest of a tokenizer's settings."""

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
        """The most tokens in a row of its latest training, without special tokens. None if that is not recorded."""
        if length := getattr(self.config, "prelingual_max_length", None) or getattr(self.config, ROW_LENGTH, None):
            return length - 2
        # Before version 0.4 only run.json had it, which a kept step finds two folders up.
        folder = self.folder.absolute()
        run = read_run(folder.parents[1] if folder.parent.name == KEPT else folder)
        return run["recipe"]["corpus"]["parameters"]["max_length"] if run and "corpus" in run["recipe"] else None

    @property
    def preset(self) -> str | None:
        return getattr(self.config, "prelingual_preset", None)

    @property
    def symbols(self) -> str | None:
        """The task whose symbols are all that it reads."""
        return getattr(self.config, "prelingual_symbols", None)

    @property
    def has_head(self) -> bool:
        return bool(self.link) or any(name.endswith("Classification") for name in self.config.architectures or ())

    @property
    def takes_segments(self) -> bool:
        has_types = (
            "token_type_ids" in self.roles["model_input_names"] and getattr(self.config, "type_vocab_size", 2) > 1
        )
        return has_types and architecture_of(self.config).reads_token_types

    @property
    def description(self) -> ModelDescription:
        return ModelDescription(
            name=self.name,
            architecture=architecture_name(self.config),
            objective=objective_of(self.config),
            vocab_size=self.config.vocab_size,
            positions=self.max_length,
            preset=self.preset,
            has_ranked_ids=has_ranked_ids(self.tokenizer),
            can_pretrain=architecture_of(self.config).can_pretrain(self.config),
            symbols=self.symbols,
        )

    def describe(self) -> Json:
        """For `run.json`: where the model lay, and the run that made it."""
        parent = read_run(self.folder)
        commit = {"commit": self.location.commit} if self.location.commit else {}
        return {"model": self.name, **commit, "parent": parent and parent["id"]}

    def for_masked_tokens(self) -> Any:
        model = self.description
        require(model.can_pretrain, f"{self.name} is a {model.architecture} model, whose masked tokens are not scored.")
        require(model.objective is MASKED, f"{self.name} is a causal model, which predicts no masked tokens.")
        kind = MASKED.model_class(self.config)
        require(
            kind.__name__ in (self.config.architectures or ()) and not self.link,
            f"{self.name} has no head for masked tokens. Name the pre-trained model, not a fine-tuned one.",
        )
        return self.load(kind, self.config)[0]

    def require_apart_from(self, out: Path | None) -> None:
        require(
            not out or out.resolve() not in (self.folder.resolve(), self.weights.resolve()),
            f"--out {out} is the model's own folder. Choose another.",
        )
        require(
            not out or out.resolve() not in self.folder.resolve().parents[:2] or not read_run(out),
            f"--out {out} is the run that holds {self.name}. Choose another.",
        )

    def for_scoring(self, language: bool = False) -> Any:
        kind = (language_model_for if language else classifier_for)(self.config)
        require(
            (self.link and not language) or kind.__name__ in (self.config.architectures or ()),
            f"{self.name} has no head for this task, so its scores would be noise. Run `prelingual finetune` first.",
        )
        return self.load(kind, self.config)[0]

    def load(self, kind: Any, config: Any, with_head: bool = True) -> tuple[Any, list[str]]:
        """With the names of the weights that it lacked, which only a head and a pooler may."""
        model, fresh = self._read(kind, config, self._merged().state_dict() if self.link else None)
        head = () if with_head else (*head_names(model), f"{model.base_model_prefix}.pooler")
        if lost := sorted(name for name in fresh if not name.startswith(head)):
            raise InputError(f"The weights of {self.name} do not fit its config.json, starting with {lost[0]}.")
        return model, fresh

    def _read(self, kind: Any, config: Any, state: Json | None = None) -> tuple[Any, list[str]]:
        source = {"state_dict": state} if state else {"use_safetensors": True}
        try:
            model, report = kind.from_pretrained(
                None if state else self.weights,
                config=config,
                dtype=torch.float32,
                ignore_mismatched_sizes=True,
                output_loading_info=True,
                **source,
            )
        except (OSError, SafetensorError) as error:
            raise InputError(f"Cannot read the weights of {self.name}: {first_line(error)}") from None
        return model, [*report["missing_keys"], *(name for name, *_ in report["mismatched_keys"])]

    def _merged(self) -> Any:
        with torch.random.fork_rng([]), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Unsupported layer type")
            base, _ = self._read(classifier_for(self.config), self.config)
            try:
                model = PeftModel.from_pretrained(base, self.folder, torch_device="cpu").merge_and_unload()
            except (RuntimeError, ValueError, SafetensorError) as error:
                raise InputError(f"Cannot read the adapter of {self.name}: {first_line(error)}") from None
        for name, module in list(model.named_modules()):  # merging leaves the head in its wrapper
            if isinstance(module, utils.ModulesToSaveWrapper):
                model.set_submodule(name, module.modules_to_save["default"])
        return model


def open_model(name: str, offline: bool = False) -> StoredModel:
    quieten_transformers()
    location = locate(name, offline)
    folder = location.folder
    require(
        not read_run(folder) or read_result(folder),
        f"The run in {name} has not finished. Run its command again to resume it.",
    )
    link = read_json(folder / ADAPTER_LINK) if (folder / ADAPTER_LINK).is_file() else None
    weights = base_of(name, folder, link, offline) if link else folder
    config = with_settings(_read_config(name, weights), link["settings"] if link else {})
    require(
        any(weights.glob("model*.safetensors")), f"{name} has no model.safetensors. Pickled weights are not loaded."
    )
    tokenizer, roles = _read_tokenizer(name, folder)
    tokens = tokenizer.get_vocab_size()
    require(tokens <= config.vocab_size, f"{name} has {tokens:,} tokens, but embedding rows for {config.vocab_size:,}.")
    if getattr(config, "pad_token_id", None) is None:
        config.pad_token_id = tokenizer.token_to_id(roles["pad_token"])
    return StoredModel(name, location, weights, link, config, tokenizer, roles)


def with_settings(config: Any, settings: Json) -> Any:
    config = copy.deepcopy(config)
    config.update(settings)
    config.id2label = {int(number): name for number, name in config.id2label.items()}  # JSON's keys are strings
    return config


def _read_config(name: str, folder: Path) -> Any:
    require(
        not (folder / ADAPTER_CONFIG).is_file(), f"{name} is an adapter that prelingual did not make. Merge it first."
    )
    require((folder / "config.json").is_file(), f"{name} holds no model: it has no config.json.")
    kind = read_json(folder / "config.json").get("model_type")
    require(kind in CONFIG_MAPPING, f"{name} is a {kind} model, which transformers lacks. Remote code is not run.")
    config = AutoConfig.from_pretrained(folder, trust_remote_code=False)
    require(
        classifier_for(config) and hasattr(config, "vocab_size"),
        f"{name} is a {kind} model, which cannot classify text.",
    )
    return config


def _read_tokenizer(name: str, folder: Path) -> tuple[Tokenizer, Json]:
    found = any((folder / file).is_file() for file in ("tokenizer.json", "vocab.json", "vocab.txt"))
    require(found, f"{name} has no tokenizer.json.")
    try:
        wrapped = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
        tokenizer = wrapped.backend_tokenizer
    except Exception as error:  # tokenizers raises nothing narrower
        raise InputError(f"Cannot read the tokenizer of {name}: {first_line(error)}") from None
    roles = {role: token for role, token in wrapped.special_tokens_map.items() if isinstance(token, str)}
    end = roles.get("eos_token") or roles.get("sep_token") or roles.get("pad_token")
    require(end, f"The tokenizer of {name} has no token to pad with.")
    if not tokenizer.num_special_tokens_to_add(True):  # GPT-2 would run the two texts of a pair together
        marks = [(end, tokenizer.token_to_id(end))]
        tokenizer.post_processor = processors.TemplateProcessing(
            single="$A", pair=["$A", end, "$B"], special_tokens=marks
        )
    return tokenizer, {"model_input_names": wrapped.model_input_names, "pad_token": end, **roles}
