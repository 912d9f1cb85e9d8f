"""Giving each symbol of a task one id of its own in a model.

A text tokenizer would damage the task: it merges letters, splits numbers and drops brackets.
"""

from typing import NamedTuple

import numpy as np
from tokenizers import Tokenizer, models, pre_tokenizers

from prelingual.datasets_scripts.examples import Examples
from prelingual.datasets_scripts.layout import FIRST_ID
from prelingual.datasets_scripts.tasks.base import Task
from prelingual.datasets_scripts.tokens import encode_texts, is_ours, special_ids
from prelingual.errors import require


class Spelling(NamedTuple):
    tokenizer: Tokenizer
    added: tuple[list[int], ...] = ()
    """For each embedding row to append to the model, the pieces to make it from."""


def spell_symbols(task: Task, own: Tokenizer, vocab_size: int, train: Examples) -> Spelling:
    ids, added = _by_rank(task, vocab_size, train) if is_ours(own) else _by_name(task, own, vocab_size)
    specials = {number: token for number, token in own.get_added_tokens_decoder().items() if token.special}
    names = {number: token.content for number, token in specials.items()} | dict(zip(ids, task.alphabet, strict=True))
    # Ids must run without a gap. No input can reach a name with a space in it.
    vocabulary = {names.get(number, f"unused {number}"): number for number in range(max(names) + 1)}
    tokenizer = Tokenizer(models.WordLevel(vocabulary, unk_token="(not a symbol of the task)"))
    tokenizer.pre_tokenizer, tokenizer.post_processor = pre_tokenizers.WhitespaceSplit(), own.post_processor
    tokenizer.add_special_tokens(list(specials.values()))
    return Spelling(tokenizer, tuple(added))


def _by_rank(task: Task, vocab_size: int, train: Examples) -> tuple[list[int], list[list[int]]]:
    """Our models know a token by its frequency alone."""
    size = len(task.alphabet)
    require(
        FIRST_ID + size <= vocab_size,
        f"{task.name} has {size} symbols, but the model has rows for {vocab_size - FIRST_ID}.",
    )
    order = np.argsort(-np.bincount(train.sequences.ids, minlength=size), kind="stable")
    return (FIRST_ID + np.argsort(order)).tolist(), []


def _by_name(task: Task, own: Tokenizer, vocab_size: int) -> tuple[list[int], list[list[int]]]:
    """The token of the symbol as a word, else as a part of one, else a new row."""
    words = [task.words_for.get(symbol, symbol) for symbol in task.alphabet]
    ids: list[int] = []
    added, reserved = list[list[int]](), special_ids(own)
    for word, pieces in zip(words, encode_texts(own, [f" {word}" for word in words]).to_lists(), strict=True):
        require(
            pieces and reserved.isdisjoint(pieces),
            f"The model's tokenizer cannot spell {word!r}, which {task.name} needs.",
        )
        number = pieces[0] if len(pieces) == 1 else own.token_to_id(word)
        if number is None or number in ids:
            number = vocab_size + len(added)
            added.append(pieces)
        ids.append(number)
    return ids, added
