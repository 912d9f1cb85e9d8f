"""The log-probability that a language model gives each token of many sentences, with as little work as possible."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import batched, groupby
from typing import Any

import numpy as np
import torch
from torch import Tensor

from prelingual.console import progress
from prelingual.modeling.architectures import architecture_of

TREE_TOKENS = 384  # attention over a larger tree would cost more than the sharing saves
BATCH_TOKENS = 2048

type Tokens = tuple[int, ...]
type Query = tuple[Tokens, int]
"""A model's input, and the position at which its prediction is wanted."""


def causal_scores(model: Any, sentences: Sequence[Tokens], start: int) -> list[np.ndarray]:
    """Score each token given the start token and those before it."""
    queries = [[((start, *tokens[:index]), index) for index in range(len(tokens))] for tokens in sentences]
    return _scores(model, sentences, queries, _trees if architecture_of(model.config).takes_tree_masks else _prefixes)


def masked_scores(
    model: Any, sentences: Sequence[Tokens], before: Tokens, after: Tokens, mask: int
) -> list[np.ndarray]:
    """Score each token with only itself masked. The sum is the pseudo-log-likelihood of Salazar et al. (2020)."""
    queries = [
        [((*before, *tokens[:at], mask, *tokens[at + 1 :], *after), len(before) + at) for at in range(len(tokens))]
        for tokens in sentences
    ]
    return _scores(model, sentences, queries, _equal_lengths)


type Batches = Iterator[tuple[dict[str, Tensor], Tensor, Sequence[Query]]]
"""A model's inputs, the positions to predict at in the flattened batch, and the query that each answers."""


@torch.no_grad()
def _scores(
    model: Any, sentences: Sequence[Tokens], queries: list[list[Query]], batches: Callable[[Iterable[Query]], Batches]
) -> list[np.ndarray]:
    """Answer each distinct query once, however many sentences have it. So equal sentences tie exactly."""
    wanted: dict[Query, dict[int, float]] = defaultdict(dict)
    for tokens, own_queries in zip(sentences, queries, strict=True):
        for token, query in zip(tokens, own_queries, strict=True):
            wanted[query][token] = 0.0
    done = 0
    with progress("token", len(wanted)) as show:
        for inputs, positions, answered in batches(wanted):
            logits = _logits_at(model, {name: each.to(model.device) for name, each in inputs.items()}, positions)
            asked = [(row, token) for row, query in enumerate(answered) for token in wanted[query]]
            rows, tokens = torch.tensor(asked).T
            for (row, token), score in zip(asked, logits.log_softmax(1)[rows, tokens].tolist(), strict=True):
                wanted[answered[row]][token] = score
            done += len(answered)
            show(done, "")
    return [
        np.array([wanted[query][token] for token, query in zip(tokens, own_queries, strict=True)])
        for tokens, own_queries in zip(sentences, queries, strict=True)
    ]


def _logits_at(model: Any, inputs: dict[str, Tensor], positions: Tensor) -> Tensor:
    """Run the stock forward pass, but apply the output embeddings, the largest matrix, only at these positions."""
    was_called = False

    def select(module: Any, arguments: tuple[Tensor, ...]) -> Tensor:
        nonlocal was_called
        was_called = True
        return arguments[0].flatten(0, -2)[positions][None]

    with model.get_output_embeddings().register_forward_pre_hook(select):
        logits = model(**inputs).logits.flatten(0, -2)
    return logits if was_called else logits[positions]  # a few heads use the matrix without calling its module


def _equal_lengths(queries: Iterable[Query]) -> Batches:
    """Give each query a row, in batches of one length, which need no padding."""
    for length, group in groupby(sorted(queries, key=lambda query: len(query[0])), lambda query: len(query[0])):
        for batch in batched(group, max(1, BATCH_TOKENS // length), strict=False):
            rows, positions = zip(*batch, strict=True)
            yield {"input_ids": torch.tensor(rows)}, length * torch.arange(len(rows)) + torch.tensor(positions), batch


def _prefixes(queries: Iterable[Query]) -> Batches:
    """For a causal model: run only the inputs that no other continues. Each answers for its own prefixes too."""
    waiting = set(queries)
    continued = {tokens[:-1] for tokens, _ in waiting}
    for inputs, _, batch in _equal_lengths(sorted(query for query in waiting if query[0] not in continued)):
        found = {}
        for row, (tokens, _) in enumerate(batch):
            for index in range(len(tokens)):
                if (query := (tokens[: index + 1], index)) in waiting:
                    waiting.remove(query)
                    found[query] = row * len(tokens) + index
        yield inputs, torch.tensor(list(found.values())), list(found)


def _trees(queries: Iterable[Query]) -> Batches:
    """For a causal model: run each distinct prefix as one token of a tree, which attends only to its ancestors."""
    for batch in batched(sorted(queries), TREE_TOKENS, strict=False):  # sorted, a prefix comes before its continuations
        first = batch[0][0]
        nodes = [*(first[:end] for end in range(1, len(first))), *(tokens for tokens, _ in batch)]
        index = {tokens: number for number, tokens in enumerate(nodes)}
        sees = np.eye(len(nodes), dtype=bool)
        for number, tokens in enumerate(nodes):
            if len(tokens) > 1:
                sees[number] |= sees[index[tokens[:-1]]]
        inputs = {
            "input_ids": torch.tensor([[tokens[-1] for tokens in nodes]]),
            "position_ids": torch.tensor([[len(tokens) - 1 for tokens in nodes]]),
            "attention_mask": torch.from_numpy(np.where(sees, 0, np.finfo("f").min).astype("f"))[None, None],
        }
        yield inputs, torch.arange(len(nodes) - len(batch), len(nodes)), batch
