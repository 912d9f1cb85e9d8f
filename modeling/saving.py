"""Create new models and save trained ones. A saved model is always a plain `transformers` checkpoint."""

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

import torch
from safetensors import SafetensorError
from tokenizers import Tokenizer
from transformers import AutoConfig
from transformers.utils import logging

from prelingual.datasets_scripts.tokenization.special_tokens import BOS, EOS, PAD, POSITIONS
from prelingual.datasets_scripts.tokenization.tokenizer import ROLES, save_tokenizer
from prelingual.files import atomic, scratch
from prelingual.modeling.architectures import ARCHITECTURES
from prelingual.modeling.introspection import dropout_settings, max_length_of
from prelingual.modeling.model_files import MODEL_FILES
from prelingual.modeling.objectives import Objective
from prelingual.runs import Json


def new_model(
    name: str, objective: Objective, sizes: Json, dropout: float | None, preset: str, seed: int, longest: int = 0
) -> Any:
    """Create a language model of the architecture `name`, with fresh weights and tied input and output embeddings."""
    architecture = ARCHITECTURES[name]
    config = AutoConfig.for_model(
        name.replace("-", "_"),
        **architecture.new_config(sizes, max(POSITIONS, longest)),
        **architecture.objective_settings(objective),
        bos_token_id=BOS,
        pad_token_id=PAD,
        eos_token_id=EOS,
        tie_word_embeddings=True,
        prelingual_preset=preset,  # stored in config.json, so that it survives a copy or an upload
    )
    config.update(dropout_settings(config, dropout, None))
    torch.manual_seed(seed)
    return objective.model_class(config)(config)


class TrainableModel(Protocol):
    """A model in training that knows how to save itself: a `FullModel` or a `LayerNormAdapter`."""

    model: Any
    parameters: int
    """The number of parameters, whether trained or frozen."""
    files: Sequence[str]
    """The names of the files that `save` writes."""

    def save(self, folder: Path, final: Path) -> None:
        """Save into `folder`, which the caller may then rename to `final`."""


class FullModel:
    """A model that is saved with all its weights and its tokenizer."""

    files: Sequence[str] = MODEL_FILES

    def __init__(self, model: Any, tokenizer: Tokenizer, roles: Mapping[str, Any] = ROLES) -> None:
        self.model, self.tokenizer, self.roles = model, tokenizer, roles
        self.parameters: int = model.num_parameters()

    def save(self, folder: Path, final: Path) -> None:
        folder.mkdir(exist_ok=True)
        silence_transformers()
        # Save to a scratch folder first, since `save_pretrained` deletes any files that look like older weights.
        with scratch(folder / "model") as staged:
            try:
                self.model.save_pretrained(staged, max_shard_size="1000GB", save_original_format=False)
            except SafetensorError as error:  # this is how safetensors reports a full disk
                raise OSError(f"Cannot write {folder}: {error}") from None
            # safetensors makes its file readable by its owner only, so give it the usual permissions.
            shutil.copymode(staged / "config.json", staged / "model.safetensors")
            for name in ("config.json", "model.safetensors"):
                with atomic(folder / name) as partial:
                    (staged / name).rename(partial)
        save_tokenizer(self.tokenizer, folder, saved_length(self.model.config), self.roles)


def saved_length(config: Any) -> int:
    """Return the length that the model was fine-tuned with, or else the most that it has positions for."""
    return getattr(config, "prelingual_max_length", max_length_of(config))


def silence_transformers() -> None:
    """Turn off the progress bars and warnings of `transformers`. `StoredModel.load` checks for missing weights."""
    logging.set_verbosity_error()
    logging.disable_progress_bar()
