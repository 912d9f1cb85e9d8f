"""Score attention heads by how much they attend to the previous token, to a duplicate, and to the token after one.

The rows are distinct random tokens followed by the same tokens again, so nothing but repetition predicts them.
"""

from collections.abc import Iterable, Iterator
from itertools import count
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from prelingual.datasets_scripts.tokenization.tokenizer import special_ids
from prelingual.errors import InputError, require
from prelingual.model_cards.analysis_plots import HEAD_KINDS
from prelingual.modeling.loading import StoredModel
from prelingual.seeds import stream

SCORED_BATCHES = 8
ROWS_PER_BATCH = 4
LONGEST_SPAN = 50
SHORTEST_SPAN = 3


class RepeatedRows(NamedTuple):
    """Rows of one length. Each has the model's start token, if it has one, then a span twice, then its end token."""

    ids: Tensor
    start: int
    span: int


def repeated_rows(models: list[StoredModel], seed: int) -> Iterator[RepeatedRows]:
    """Yield batches without end, which all the models can read. They must share a vocabulary.

    The span's length changes from batch to batch. Otherwise a head that looks a fixed distance back would pass for a
    duplicate-token or an induction head.
    """
    first = models[0]
    size = min(min(model.config.vocab_size, model.tokenizer.get_vocab_size()) for model in models)
    tokens = np.setdiff1d(np.arange(size), list(special_ids(first.tokenizer)))
    longest_row = min(model.trained_length or model.max_length - 2 for model in models)
    longest = min(LONGEST_SPAN, longest_row // 2, len(tokens))
    require(
        longest >= SHORTEST_SPAN,
        f"Head scores need rows of {2 * SHORTEST_SPAN} tokens, {SHORTEST_SPAN} of them distinct, but {first.name} has "
        f"rows of {longest_row} and {len(tokens)} ordinary tokens.",
    )
    before, after = first.special_id("start"), first.special_id("end")
    spans = np.linspace(max(SHORTEST_SPAN, longest // 2), longest, SCORED_BATCHES).round().astype(int).tolist()
    for number in count():
        rng, span = stream(seed, "repeated tokens", number), spans[number % len(spans)]
        rows = [[*before, *np.tile(rng.choice(tokens, span, replace=False), 2), *after] for _ in range(ROWS_PER_BATCH)]
        yield RepeatedRows(torch.tensor(rows), len(before), span)


@torch.no_grad()
def score_heads(encoder: Any, name: str, batches: Iterable[RepeatedRows]) -> dict[str, list[list[float]]]:
    """Return each kind of score as `[layer][head]`: the mean share of a query's attention that falls on its key.

    The queries are the tokens of the second span. Their keys are the token before, the same token in the first span,
    and the token after that one.
    """
    encoder.set_attn_implementation("eager")  # the fused kernels do not return their attention weights
    scores = []
    for ids, start, span in batches:
        layers = getattr(encoder(input_ids=ids.to(encoder.device), output_attentions=True), "attentions", None)
        square = (ids.shape[1],) * 2
        if not layers or any(layer is None or layer.shape != (*layers[0].shape[:2], *square) for layer in layers):
            raise InputError(f"{name} does not give each head's attention between all tokens, so it cannot be scored.")
        attention = torch.stack(layers).float()  # layer, row, head, query, key
        queries = start + span + torch.arange(span)
        keys = (queries - 1, queries - span, queries - span + 1)
        scores.append(torch.stack([attention[..., queries, key].mean((1, 3)) for key in keys]))
    return dict(zip(HEAD_KINDS, torch.stack(scores).mean(0).tolist(), strict=True))
