"""Save trained models. A saved model is always a plain `transformers` checkpoint."""

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

from safetensors import SafetensorError
from tokenizers import Tokenizer
from transformers.utils import logging

from prelingual.datasets_scripts.tokenization.tokenizer import ROLES, save_tokenizer
from prelingual.files import atomic, scratch
from prelingual.modeling.introspection import max_length_of
from prelingual.modeling.model_files import MODEL_FILES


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
