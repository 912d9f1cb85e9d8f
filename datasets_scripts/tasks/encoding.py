"""From a task's texts to the ids that a model receives."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from tokenizers import Tokenizer, models, pre_tokenizers

from prelingual.datasets_scripts.rows import Rows
from prelingual.datasets_scripts.tasks.base import Task
from prelingual.datasets_scripts.tasks.examples import Examples
from prelingual.datasets_scripts.tasks.language_modeling import LanguageModeling
from prelingual.datasets_scripts.tasks.symbols import IntegerTask, SymbolTask
from prelingual.datasets_scripts.tokenization.reference import Reference, learn_reference
from prelingual.datasets_scripts.tokenization.special_tokens import FIRST_ID, SEGMENT, SPECIALS, UNK
from prelingual.datasets_scripts.tokenization.tokenizer import (
    encode_texts,
    has_ranked_ids,
    integer_tokenizer,
    literal,
    reads_text,
    special_ids,
)
from prelingual.errors import InputError, require
from prelingual.runs import Json

MIN_TEXT_VOCAB = 32
TEXTS_AT_ONCE = 2000  # the tokenizer's own form of a token takes far more memory than its id


@dataclass(frozen=True, eq=False)
class Encoded:
    rows: Rows
    examples: Examples
    losses: Json
    """The rows, and what encoding lost: the shares of rows cut and of tokens unknown."""


def choose_tokenizer(
    task: Task, own: Tokenizer, vocab_size: int, reference: Reference | None = None, train: Examples | None = None
) -> Tokenizer:
    """One under which each of a model's `vocab_size` embedding rows keeps the frequency that it was trained at."""
    if isinstance(task, IntegerTask):
        require_ranked_ids(task, has_ranked_ids(own))
        return integer_tokenizer(vocab_size)
    require(
        train or reads_text(own),
        f"This model reads only integers, and {task.name} is text. Fine-tune it on {task.name} first.",
    )
    return choose_text_tokenizer(own, vocab_size, reference, train.all_texts() if train else [])


def choose_text_tokenizer(
    own: Tokenizer, vocab_size: int, reference: Reference | None, texts: Iterable[str]
) -> Tokenizer:
    """The reference's, else the model's own, else one learned from `texts`."""
    if reference:
        require_reference_fits(reference.vocab_size, vocab_size, has_ranked_ids(own))
        return reference.tokenizer
    if reads_text(own):
        return own
    require(vocab_size >= MIN_TEXT_VOCAB, f"The model's {vocab_size} embedding rows are too few to spell text.")
    batches = [list(texts)]
    return learn_reference(lambda: batches, vocab_size).tokenizer


def require_ranked_ids(task: IntegerTask, ranked: bool) -> None:
    require(ranked, f"{task.name} needs a model with ids in order of frequency, as `pretrain` makes.")


def require_reference_fits(reference_size: int, vocab_size: int, ranked: bool) -> None:
    """That a model with `vocab_size` embedding rows can take over a reference's tokenizer."""
    require(ranked, "This model's embeddings belong to its own tokenizer. Leave --reference out.")
    require(
        reference_size <= vocab_size,
        f"The reference has {reference_size:,} tokens, but the model has rows for {vocab_size:,}. "
        f"Make one with --vocab-size {vocab_size}.",
    )


def longest_row(splits: Iterable[Examples], tokenizer: Tokenizer) -> int:
    """Of a task with an alphabet, with the special tokens."""
    return max(int(split.sequences.lengths.max()) for split in splits) + sum(map(len, _frame(tokenizer)))


def encode(task: Task, examples: Examples, tokenizer: Tokenizer, max_length: int, segments: bool = False) -> Encoded:
    """With `segments`, each id carries its token's type: see `SEGMENT`."""
    if isinstance(task, SymbolTask):
        return _look_up(task, examples, tokenizer, max_length)
    if isinstance(task, LanguageModeling):
        return _run_on(examples, tokenizer, max_length)
    tokenizer, is_pair = literal(tokenizer), len(task.text_columns) == 2
    tokenizer.enable_truncation(max_length)
    if isinstance(task, IntegerTask):
        _check_integers(task, examples, tokenizer)
    encodings = tokenizer.encode_batch_fast(examples.texts if is_pair else list(examples.all_texts()))
    rows = Rows.from_lists([encoding.ids for encoding in encodings])
    cut = sum(bool(encoding.overflowing) for encoding in encodings)
    require(
        not (cut and isinstance(task, IntegerTask)), f"{cut} rows of {task.name} do not fit in {max_length} tokens."
    )
    unknown = np.count_nonzero(rows.ids == _unknown_id(tokenizer))
    if segments:
        rows = Rows(rows.ids + SEGMENT * Rows.from_lists([each.type_ids for each in encodings]).ids, rows.offsets)
    words = len(rows.ids) - len(rows) * tokenizer.num_special_tokens_to_add(is_pair)
    return Encoded(
        rows, examples, {"rows": len(rows), "cut_rows": cut / len(rows), "unknown_tokens": int(unknown) / max(words, 1)}
    )


def _run_on(examples: Examples, tokenizer: Tokenizer, max_length: int) -> Encoded:
    """The texts end to end, in rows of one length. The objective adds the special tokens."""
    texts, length = list(examples.all_texts()), max_length - 2
    ids = Rows.join(
        encode_texts(tokenizer, texts[first : first + TEXTS_AT_ONCE]) for first in range(0, len(texts), TEXTS_AT_ONCE)
    ).ids
    require(len(ids) >= length, f"A split has {len(ids)} tokens, too few for a row. Lower --max-length.")
    rows = Rows(ids[: len(ids) - len(ids) % length], np.arange(0, len(ids) + 1, length))
    return Encoded(
        rows, examples, {"rows": len(rows), "cut_rows": 0.0, "unknown_tokens": float(np.mean(rows.ids == UNK))}
    )


def _look_up(task: SymbolTask, examples: Examples, tokenizer: Tokenizer, max_length: int) -> Encoded:
    """What the tokenizer gives for the symbols with spaces between them, without spelling them out."""
    before, after = _frame(tokenizer)
    room, symbols = max_length - len(before) - len(after), examples.sequences
    cut = float(np.mean(symbols.lengths > room))
    symbols = symbols.cut(room) if cut else symbols
    table = np.array([tokenizer.token_to_id(symbol) for symbol in task.alphabet], np.int32)
    rows = Rows(table[symbols.ids], symbols.offsets).wrap(before, after)
    return Encoded(rows, examples, {"rows": len(rows), "cut_rows": cut, "unknown_tokens": 0.0})


def _frame(tokenizer: Tokenizer) -> tuple[list[int], list[int]]:
    """The special tokens before a single text, and those after it."""
    word = next(word for word in tokenizer.get_vocab(with_added_tokens=False) if len(word) == 1)
    encoding = tokenizer.encode(word)
    place = encoding.special_tokens_mask.index(0)
    return encoding.ids[:place], encoding.ids[place + 1 :]


def _unknown_id(tokenizer: Tokenizer) -> int | None:
    return tokenizer.token_to_id(getattr(tokenizer.model, "unk_token", None) or SPECIALS[UNK])


def _check_integers(task: Task, examples: Examples, tokenizer: Tokenizer) -> None:
    size = tokenizer.get_vocab_size()
    symbols = {symbol for text in examples.all_texts() for symbol in text.split()}
    if outside := symbols - (tokenizer.get_vocab().keys() - set(SPECIALS)):
        raise InputError(
            f"{task.name} holds {min(outside)!r}, but the model has rows only for the integers 0 to "
            f"{size - FIRST_ID - 1}. To draw the task from those, name it {task.name},vocab_size={size}."
        )


class TaskTokenizer(NamedTuple):
    tokenizer: Tokenizer
    added: tuple[list[int], ...] = ()
    """For each embedding row to append to the model, the pieces to make it from."""


def symbol_tokenizer(task: SymbolTask, own: Tokenizer, vocab_size: int, train: Examples) -> TaskTokenizer:
    ids, added = _by_rank(task, train) if has_ranked_ids(own) else _by_name(task, own, vocab_size)
    specials = {number: token for number, token in own.get_added_tokens_decoder().items() if token.special}
    names = {number: token.content for number, token in specials.items()} | dict(zip(ids, task.alphabet, strict=True))
    # Ids must run without a gap. No input can reach a name with a space in it.
    vocabulary = {names.get(number, f"unused {number}"): number for number in range(max(names) + 1)}
    tokenizer = Tokenizer(models.WordLevel(vocabulary, unk_token="(not a symbol of the task)"))
    tokenizer.pre_tokenizer, tokenizer.post_processor = pre_tokenizers.WhitespaceSplit(), own.post_processor
    tokenizer.add_special_tokens(list(specials.values()))
    return TaskTokenizer(tokenizer, tuple(added))


def _by_rank(task: SymbolTask, train: Examples) -> tuple[list[int], list[list[int]]]:
    """Our models know a token by its frequency alone."""
    size = len(task.alphabet)
    order = np.argsort(-np.bincount(train.sequences.ids, minlength=size), kind="stable")
    return (FIRST_ID + np.argsort(order)).tolist(), []


def _by_name(task: SymbolTask, own: Tokenizer, vocab_size: int) -> tuple[list[int], list[list[int]]]:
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
