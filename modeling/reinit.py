"""The controls that undo a part of pre-training."""

from typing import Any

import numpy as np
import torch
from tokenizers import Tokenizer

from prelingual.datasets_scripts.seeds import stream


@torch.no_grad()
def redraw_embeddings(model: Any) -> None:
    """Every token's row, as a new model would have it. Positions are kept."""
    table = model.get_input_embeddings()
    table.weight.normal_(0, model.config.initializer_range)
    if table.padding_idx is not None:
        table.weight[table.padding_idx] = 0


@torch.no_grad()
def permute_embeddings(model: Any, tokenizer: Tokenizer, seed: int) -> None:
    """Each ordinary token gets another's row, and so one that was trained at another frequency."""
    table = model.get_input_embeddings().weight
    special = [number for number, token in tokenizer.get_added_tokens_decoder().items() if token.special]
    rows = np.setdiff1d(np.arange(len(table)), special)
    table[rows] = table[stream(seed, "permute").permutation(rows)]
