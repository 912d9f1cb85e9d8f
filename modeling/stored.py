"""Opening the MODEL that a user names: a folder, or a model on the Hub. No pickle and no remote code is loaded."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import snapshot_download
from safetensors import SafetensorError
from tokenizers import Tokenizer
from transformers import AutoTokenizer, RobertaConfig, RobertaForMaskedLM, RobertaForSequenceClassification

from prelingual.datasets_scripts.hub import looks_like_hub_id, split_revision
from prelingual.digests import digest, digest_file
from prelingual.errors import InputError, first_line, require, suggestion
from prelingual.files import read_json
from prelingual.modeling.heads import head_settings
from prelingual.modeling.models import max_length_of, quieten_transformers
from prelingual.modeling.reinit import permute_embeddings, redraw_embeddings
from prelingual.runs import Json, read_result, read_run

HUB_FILES = ["config.json", "model*.safetensors*", "tokenizer*.json", "vocab.json", "merges.txt"]


@dataclass(frozen=True)
class StoredModel:
    name: str
    folder: Path
    config: Any
    tokenizer: Tokenizer

    @cached_property
    def digest(self) -> str:
        return digest([digest_file(file) for file in sorted(self.folder.glob("model*.safetensors"))])

    @property
    def max_length(self) -> int:
        return max_length_of(self.config)

    @property
    def preset(self) -> str | None:
        return getattr(self.config, "prelingual_preset", None)

    def describe(self) -> Json:
        """For `run.json`: where the model lay, and the run that made it."""
        parent = read_run(self.folder)
        return {"model": self.name, "parent": parent and parent["id"]}

    def for_training(self, settings: Json, classes: Sequence[str], seed: int, reinit: str | None) -> Any:
        """With a head for these classes, or for one number, and `settings` in its config."""
        config = RobertaConfig.from_dict({**self.config.to_dict(), **settings, **head_settings(classes)})
        torch.manual_seed(seed)
        if reinit == "all":
            return RobertaForSequenceClassification(config)
        model = self._load(RobertaForSequenceClassification, config, may_lack="classifier.")
        if reinit == "embeddings":
            redraw_embeddings(model)
        elif reinit == "permute":
            permute_embeddings(model, self.tokenizer, seed)
        return model

    def for_masked_tokens(self) -> Any:
        require(
            "RobertaForMaskedLM" in (self.config.architectures or ()),
            f"{self.name} has no head for masked tokens. Name the pre-trained model, not a fine-tuned one.",
        )
        return self._load(RobertaForMaskedLM, self.config, may_lack=())

    def for_scoring(self) -> Any:
        require(
            "RobertaForSequenceClassification" in (self.config.architectures or ()),
            f"{self.name} has no head for this task, so its scores would be noise. Run `prelingual finetune` first.",
        )
        return self._load(RobertaForSequenceClassification, self.config, may_lack=())

    def _load(self, kind: Any, config: Any, may_lack: str | tuple[()]) -> Any:
        try:
            model, report = kind.from_pretrained(
                self.folder,
                config=config,
                dtype=torch.float32,
                use_safetensors=True,
                ignore_mismatched_sizes=True,
                output_loading_info=True,
            )
        except (OSError, SafetensorError) as error:
            raise InputError(f"Cannot read the weights of {self.name}: {first_line(error)}") from None
        fresh = [*report["missing_keys"], *(name for name, *_ in report["mismatched_keys"])]
        if lost := sorted(name for name in fresh if not name.startswith(may_lack)):
            raise InputError(f"The weights of {self.name} do not fit its config.json, starting with {lost[0]}.")
        return model


def open_model(name: str) -> StoredModel:
    quieten_transformers()
    folder = Path(name) if Path(name).is_dir() else _download(name)
    require(
        not read_run(folder) or read_result(folder),
        f"The run in {name} has not finished. Run its command again to resume it.",
    )
    require((folder / "config.json").is_file(), f"{name} holds no model: it has no config.json.")
    settings = read_json(folder / "config.json")
    require(
        settings.get("model_type") == "roberta" and not settings.get("is_decoder"),
        f"{name} is a {settings.get('model_type')} model, and prelingual takes RoBERTa encoders only.",
    )
    require(any(folder.glob("model*.safetensors")), f"{name} has no model.safetensors. Pickled weights are not loaded.")
    require(
        (folder / "tokenizer.json").is_file() or (folder / "vocab.json").is_file(), f"{name} has no tokenizer.json."
    )
    try:
        tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False).backend_tokenizer
    except Exception as error:  # tokenizers raises nothing narrower
        raise InputError(f"Cannot read the tokenizer of {name}: {first_line(error)}") from None
    config, tokens = RobertaConfig.from_dict(settings), tokenizer.get_vocab_size()
    require(tokens <= config.vocab_size, f"{name} has {tokens:,} tokens, but embedding rows for {config.vocab_size:,}.")
    return StoredModel(name, folder, config, tokenizer)


def _download(name: str) -> Path:
    path = Path(name)
    near = suggestion(name, [str(file.parent) for file in path.parent.glob("*/config.json")])
    require(looks_like_hub_id(name), f"The model {name} is no folder, and no Hub id (ORG/NAME).{near}")
    repo, revision = split_revision(name)
    try:
        return Path(snapshot_download(repo, revision=revision, allow_patterns=HUB_FILES))
    except Exception as error:  # a missing repository, revision or network each raise their own kind
        raise InputError(
            f"The model {name} is no folder, and the Hub did not give it ({first_line(error)}).{near}"
        ) from None
