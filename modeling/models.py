"""Making and saving models. What is saved is always a plain `transformers` checkpoint."""

from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from tokenizers import Tokenizer
from transformers import RobertaConfig, RobertaForMaskedLM
from transformers.utils import logging

from prelingual.datasets_scripts.layout import BOS, EOS, PAD, POSITIONS
from prelingual.datasets_scripts.tokens import TOKENIZER_FILES, save_tokenizer
from prelingual.files import atomic, scratch
from prelingual.runs import Json

MODEL_FILES = ("config.json", "model.safetensors", *TOKENIZER_FILES)


def new_roberta(architecture: Json, preset: str, seed: int) -> Any:
    config = RobertaConfig(
        **architecture,
        max_position_embeddings=POSITIONS + PAD + 1,  # RoBERTa's positions start after the padding id
        type_vocab_size=1,
        layer_norm_eps=1e-5,
        bos_token_id=BOS,
        pad_token_id=PAD,
        eos_token_id=EOS,
        prelingual_preset=preset,  # in the model's own file, so that it survives a copy or an upload
    )
    torch.manual_seed(seed)
    return RobertaForMaskedLM(config)


def max_length_of(config: Any) -> int:
    return config.max_position_embeddings - config.pad_token_id - 1


def save_model(model: Any, tokenizer: Tokenizer, folder: Path, max_length: int) -> None:
    folder.mkdir(exist_ok=True)
    # Staged apart, since `save_pretrained` deletes files in its folder that look like older weights.
    with scratch(folder / "model") as staged:
        save_weights(model, staged)
        for file in sorted(staged.iterdir()):
            with atomic(folder / file.name) as partial:
                file.rename(partial)
    save_tokenizer(tokenizer, folder, max_length)


def save_weights(model: Any, folder: Path) -> None:
    quieten_transformers()
    try:
        model.save_pretrained(folder)
    except SafetensorError as error:  # its word for a full disk
        raise OSError(f"Cannot write {folder}: {error}") from None


def quieten_transformers() -> None:
    """Its bars and reports would bury ours. Missing weights are checked where a model is loaded."""
    logging.set_verbosity_error()
    logging.disable_progress_bar()
