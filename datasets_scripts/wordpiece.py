"""Learning a reference from text, with the same ids on every run."""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from tokenizers import Tokenizer, models, trainers

from prelingual.datasets_scripts.frequencies import Frequencies
from prelingual.datasets_scripts.layout import FIRST_ID
from prelingual.datasets_scripts.reference import Reference
from prelingual.datasets_scripts.rows import places
from prelingual.datasets_scripts.tokens import encode_texts, text_tokenizer
from prelingual.errors import require

Batches = Callable[[], Iterable[list[str]]]
"""The text, from its start on each call."""


def learn_reference(batches: Batches, vocab_size: int) -> Reference:
    pieces = _learn_pieces(batches, vocab_size - FIRST_ID)
    unigrams, bigrams = _count(batches, text_tokenizer(pieces))
    require(np.count_nonzero(unigrams) >= 2, "The text is too small for a reference: it has under two distinct tokens.")
    order = np.argsort(-unigrams, kind="stable")  # the pieces are sorted, so ties fall by spelling
    bigrams = bigrams[order][:, order]
    bigrams.sort_indices()
    return Reference(text_tokenizer([pieces[index] for index in order]), Frequencies(unigrams[order], bigrams))


def count_reference(batches: Batches, tokenizer: Tokenizer) -> Reference:
    """For a model that has learned these pieces already, whose ids must stay as they are."""
    return Reference(tokenizer, Frequencies(*_count(batches, tokenizer)))


def _learn_pieces(batches: Batches, size: int) -> list[str]:
    rules = text_tokenizer([])
    learner = Tokenizer(models.WordPiece())
    learner.normalizer, learner.pre_tokenizer = rules.normalizer, rules.pre_tokenizer
    # A letter takes two pieces, "a" and "##a". Rare ones give way, so that half the pieces can be longer.
    alphabet = sorted(_letters_by_frequency(batches, rules)[: size // 4])
    inner = [letter for letter in alphabet if len(rules.pre_tokenizer.pre_tokenize_str(f"a{letter}")) == 1]
    trainer = trainers.WordPieceTrainer(
        vocab_size=size,
        initial_alphabet=alphabet,
        limit_alphabet=len(alphabet),
        # Left alone, the trainer numbers these in hash order, and ties between merges then fall at random.
        special_tokens=[f"##{letter}" for letter in inner],
        show_progress=False,
    )
    learner.train_from_iterator(batches(), trainer)
    return sorted(learner.get_vocab())


def _letters_by_frequency(batches: Batches, rules: Tokenizer) -> list[str]:
    counts: Counter[str] = Counter()
    for batch in batches():
        codes = np.bincount(np.frombuffer("".join(batch).encode("utf-32-le"), np.uint32))
        for code in np.flatnonzero(codes):
            for letter in rules.normalizer.normalize_str(chr(code)).strip():
                counts[letter] += int(codes[code])
    return sorted(counts, key=lambda letter: (-counts[letter], letter))


def _count(batches: Batches, tokenizer: Tokenizer) -> tuple[np.ndarray, Any]:
    """Counts by integer. No bi-gram spans two texts or an unknown token."""
    from scipy.sparse import coo_array, csr_array

    size = tokenizer.get_vocab_size() - FIRST_ID
    unigrams, bigrams = np.zeros(size, np.int64), csr_array((size, size), dtype=np.int64)
    for batch in batches():
        rows = encode_texts(tokenizer, batch)
        integers = rows.ids - FIRST_ID
        known = integers >= 0
        unigrams += np.bincount(integers[known], minlength=size)
        firsts = np.flatnonzero(known[:-1] & known[1:] & (places(rows.lengths)[1:] > 0))
        pairs = integers[firsts], integers[firsts + 1]
        bigrams += coo_array((np.ones(len(firsts), np.int64), pairs), shape=(size, size)).tocsr()
    return unigrams, bigrams
