"""Choosing the tokenizer for a task, and encoding the task's rows as the ids that a model receives."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from tokenizers import Tokenizer, models, pre_tokenizers

from prelingual.datasets_scripts.rows import Rows
from prelingual.datasets_scripts.tasks.base import Task
from prelingual.datasets_scripts.tasks.examples import Examples
from prelingual.datasets_scripts.tasks.language_modeling import LanguageModeling
from prelingual.datasets_scripts.tasks.skills import Skill
from prelingual.datasets_scripts.tasks.symbols import IntegerTask, SymbolTask
from prelingual.datasets_scripts.tokenization.reference import Reference, learn_reference
from prelingual.datasets_scripts.tokenization.special_tokens import BOS, FIRST_ID, SPECIALS, TOKEN_TYPE_OFFSET, UNK
from prelingual.datasets_scripts.tokenization.tokenizer import (
    encode_texts,
    has_ranked_ids,
    integer_tokenizer,
    plain_text_tokenizer,
    reads_text,
    special_ids,
)
from prelingual.errors import InputError, require
from prelingual.runs import Json

MIN_TEXT_VOCAB = 32
TEXTS_AT_ONCE = 2000  # the tokenizer's `Encoding` objects take far more memory than the ids alone


@dataclass(frozen=True, eq=False)
class Encoded:
    """The token ids of a split, with the examples that they came from."""

    rows: Rows
    examples: Examples
    losses: Json
    """What encoding lost: the share of rows truncated and of tokens unknown. It also has the number of rows."""


class TaskTokenizer(NamedTuple):
    """A tokenizer for a task, and the embedding rows that the model must gain to use it."""

    tokenizer: Tokenizer
    added: tuple[list[int], ...] = ()
    """For each embedding row to append to the model, the ids of the subword tokens to initialise it from."""


def encode(task: Task, examples: Examples, tokenizer: Tokenizer, max_length: int, segments: bool = False) -> Encoded:
    """Tokenize a split, truncating its rows to `max_length`.

    With `segments`, each id has `TOKEN_TYPE_OFFSET` times its token type id added, so that one array carries both.
    """
    if isinstance(task, SymbolTask):
        return _encode_symbols(task, examples, tokenizer, max_length)
    if isinstance(task, LanguageModeling):
        return _encode_running_text(examples, tokenizer, max_length)
    if isinstance(task, Skill):
        return _encode_answers(task, examples, tokenizer, max_length)
    tokenizer = plain_text_tokenizer(tokenizer)
    is_pair = len(task.text_columns) == 2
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
        rows = Rows(
            rows.ids + TOKEN_TYPE_OFFSET * Rows.from_lists([each.type_ids for each in encodings]).ids, rows.offsets
        )
    words = len(rows.ids) - len(rows) * tokenizer.num_special_tokens_to_add(is_pair)
    return Encoded(
        rows, examples, {"rows": len(rows), "cut_rows": cut / len(rows), "unknown_tokens": int(unknown) / max(words, 1)}
    )


def choose_tokenizer(
    task: Task,
    model_tokenizer: Tokenizer,
    vocab_size: int,
    reference: Reference | None = None,
    train: Examples | None = None,
) -> Tokenizer:
    """Choose the tokenizer for a task of text or integers.

    It is chosen so that each of the model's `vocab_size` embedding rows gets a token about as frequent as the one that
    it was pre-trained on.
    """
    if isinstance(task, IntegerTask | Skill):
        require_ranked_ids(task, has_ranked_ids(model_tokenizer))
        return integer_tokenizer(vocab_size)
    require(
        train or reads_text(model_tokenizer),
        f"This model reads only integers, and {task.name} is text. Fine-tune it on {task.name} first.",
    )
    return choose_text_tokenizer(model_tokenizer, vocab_size, reference, train.all_texts() if train else [])


def choose_text_tokenizer(
    model_tokenizer: Tokenizer, vocab_size: int, reference: Reference | None, texts: Iterable[str]
) -> Tokenizer:
    """Return the reference's tokenizer, or else the model's if it reads text, or else one trained on `texts`."""
    if reference:
        require_reference_fits(reference.vocab_size, vocab_size, has_ranked_ids(model_tokenizer))
        return reference.tokenizer
    if reads_text(model_tokenizer):
        return model_tokenizer
    require(vocab_size >= MIN_TEXT_VOCAB, f"The model's {vocab_size} embedding rows are too few for a text tokenizer.")
    batches = [list(texts)]
    return learn_reference(lambda: batches, vocab_size).tokenizer


def symbol_tokenizer(task: SymbolTask, model_tokenizer: Tokenizer, vocab_size: int, train: Examples) -> TaskTokenizer:
    """Build a tokenizer with one token for each symbol of the task's alphabet, plus the model's special tokens."""
    if has_ranked_ids(model_tokenizer):
        ids, added = _ids_by_frequency(task, train)
    else:
        ids, added = _ids_by_name(task, model_tokenizer, vocab_size)
    specials = {
        token_id: token for token_id, token in model_tokenizer.get_added_tokens_decoder().items() if token.special
    }
    names = {token_id: token.content for token_id, token in specials.items()}
    names.update(zip(ids, task.alphabet, strict=True))
    # Ids must be consecutive, so gaps get placeholder tokens. These contain a space, so no input can produce them.
    vocabulary = {names.get(token_id, f"unused {token_id}"): token_id for token_id in range(max(names) + 1)}
    tokenizer = Tokenizer(models.WordLevel(vocabulary, unk_token="(not a symbol of the task)"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.post_processor = model_tokenizer.post_processor
    tokenizer.add_special_tokens(list(specials.values()))
    return TaskTokenizer(tokenizer, tuple(added))


def require_ranked_ids(task: Task, ranked: bool) -> None:
    """Refuse an integer task unless the model's ids are in order of frequency, which `ranked` says."""
    require(ranked, f"{task.name} needs a model with ids in order of frequency, as `pretrain` makes.")


def require_reference_fits(reference_size: int, vocab_size: int, ranked: bool) -> None:
    """Check that a model with `vocab_size` embedding rows can use a reference's tokenizer."""
    require(ranked, "This model's embeddings belong to its own tokenizer. Leave --reference out.")
    require(
        reference_size <= vocab_size,
        f"The reference has {reference_size:,} tokens, but the model has rows for {vocab_size:,}. "
        f"Make one with --vocab-size {vocab_size}.",
    )


def longest_row(splits: Iterable[Examples], tokenizer: Tokenizer) -> int:
    """Return the length of the longest row of a task with an alphabet, including the special tokens."""
    return max(int(split.sequences.lengths.max()) for split in splits) + sum(
        map(len, _special_tokens_around(tokenizer))
    )


def _encode_running_text(examples: Examples, tokenizer: Tokenizer, max_length: int) -> Encoded:
    """Concatenate the texts and cut them into rows of equal length. The objective adds the special tokens later."""
    texts = list(examples.all_texts())
    length = max_length - 2
    ids = Rows.join(
        encode_texts(tokenizer, texts[first : first + TEXTS_AT_ONCE]) for first in range(0, len(texts), TEXTS_AT_ONCE)
    ).ids
    require(len(ids) >= length, f"A split has {len(ids)} tokens, too few for a row. Lower --max-length.")
    rows = Rows(ids[: len(ids) - len(ids) % length], np.arange(0, len(ids) + 1, length))
    unknown = float(np.mean(rows.ids == _unknown_id(tokenizer)))
    return Encoded(rows, examples, {"rows": len(rows), "cut_rows": 0.0, "unknown_tokens": unknown})


def _encode_answers(task: Skill, examples: Examples, tokenizer: Tokenizer, max_length: int) -> Encoded:
    """A row is the start token, the prompt and the answer."""
    vocabulary = {word: number for word, number in tokenizer.get_vocab().items() if word not in SPECIALS}
    try:
        rows = Rows.from_lists([[BOS, *map(vocabulary.__getitem__, " ".join(row).split())] for row in examples.texts])
    except KeyError as error:
        raise InputError(
            f"{task.name} holds {error.args[0][:40]!r}, but the model has only the integers 0 to {len(vocabulary) - 1}."
        ) from None
    require(rows.lengths.max() <= max_length, f"Rows of {task.name} do not fit in {max_length} tokens.")
    return Encoded(rows, examples, {"rows": len(rows), "cut_rows": 0.0, "unknown_tokens": 0.0})


def _encode_symbols(task: SymbolTask, examples: Examples, tokenizer: Tokenizer, max_length: int) -> Encoded:
    """Map symbols to ids by table look-up. This equals tokenizing them with spaces between, but builds no strings."""
    before, after = _special_tokens_around(tokenizer)
    room = max_length - len(before) - len(after)
    symbols = examples.sequences
    cut = float(np.mean(symbols.lengths > room))
    if cut:
        symbols = symbols.cut(room)
    table = np.array([tokenizer.token_to_id(symbol) for symbol in task.alphabet], np.int32)
    rows = Rows(table[symbols.ids], symbols.offsets).wrap(before, after)
    return Encoded(rows, examples, {"rows": len(rows), "cut_rows": cut, "unknown_tokens": 0.0})


def _special_tokens_around(tokenizer: Tokenizer) -> tuple[list[int], list[int]]:
    """Return the ids that the tokenizer puts before a single text, and those that it puts after."""
    word = next(word for word in tokenizer.get_vocab(with_added_tokens=False) if len(word) == 1)
    encoding = tokenizer.encode(word)
    position = encoding.special_tokens_mask.index(0)
    return encoding.ids[:position], encoding.ids[position + 1 :]


def _unknown_id(tokenizer: Tokenizer) -> int | None:
    return tokenizer.token_to_id(getattr(tokenizer.model, "unk_token", None) or SPECIALS[UNK])


def _check_integers(task: Task, examples: Examples, tokenizer: Tokenizer) -> None:
    """Refuse a task that holds an integer for which the model has no embedding row."""
    size = tokenizer.get_vocab_size()
    symbols = {symbol for text in examples.all_texts() for symbol in text.split()}
    if outside := symbols - (tokenizer.get_vocab().keys() - set(SPECIALS)):
        raise InputError(
            f"{task.name} holds {min(outside)!r}, but the model has rows only for the integers 0 to "
            f"{size - FIRST_ID - 1}. To draw the task from those, name it {task.name},vocab_size={size}."
        )


def _ids_by_frequency(task: SymbolTask, train: Examples) -> tuple[list[int], list[list[int]]]:
    """Give the most frequent symbols the lowest ids, because models from `pretrain` order their ids by frequency."""
    size = len(task.alphabet)
    order = np.argsort(-np.bincount(train.sequences.ids, minlength=size), kind="stable")
    return (FIRST_ID + np.argsort(order)).tolist(), []


def _ids_by_name(task: SymbolTask, model_tokenizer: Tokenizer, vocab_size: int) -> tuple[list[int], list[list[int]]]:
    """Give each symbol the token of its name as a whole word, or else as a subword, or else a new embedding row."""
    words = [task.english_names.get(symbol, symbol) for symbol in task.alphabet]
    ids: list[int] = []
    added: list[list[int]] = []
    reserved = special_ids(model_tokenizer)
    for word, pieces in zip(
        words, encode_texts(model_tokenizer, [f" {word}" for word in words]).to_lists(), strict=True
    ):
        require(
            pieces and reserved.isdisjoint(pieces),
            f"The model's tokenizer cannot spell {word!r}, which {task.name} needs.",
        )
        token_id = pieces[0] if len(pieces) == 1 else model_tokenizer.token_to_id(word)
        if token_id is None or token_id in ids:
            token_id = vocab_size + len(added)
            added.append(pieces)
        ids.append(token_id)
    return ids, added
