"""A reference: a tokenizer and token counts learned from natural text, and how to learn, save and load one.

The tokenizer's ids are in order of frequency. An artificial language takes its vocabulary size and its token
frequencies from a reference.
"""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, Self
from unicodedata import normalize

import numpy as np
from safetensors import safe_open
from safetensors.numpy import load_file, save
from tokenizers import Tokenizer, models, trainers
lazy from scipy.sparse import coo_array, csr_array

from prelingual.datasets_scripts.readers.words import unspaced_share
from prelingual.datasets_scripts.rows import row_positions
from prelingual.datasets_scripts.tokenization.frequencies import Frequencies
from prelingual.datasets_scripts.tokenization.special_tokens import FIRST_ID, POSITIONS
from prelingual.datasets_scripts.tokenization.tokenizer import (
    TOKENIZER_FILES,
    encode_texts,
    save_tokenizer,
    text_tokenizer,
    tokenizer_digest,
)
from prelingual.digests import digest_bytes
from prelingual.errors import InputError, first_line, require
from prelingual.files import atomic
from prelingual.runs import read_run

COUNTS = "counts.safetensors"
REFERENCE_FILES = (*TOKENIZER_FILES, COUNTS)
MIN_UNSPACED_SHARE = 0.01  # with less, the text only quotes a script that has no spaces

type Batches = Callable[[], Iterable[list[str]]]
"""A function that yields a text in batches, from the beginning on every call."""


@dataclass(frozen=True, eq=False)
class Reference:
    """A tokenizer, with the uni-gram and bi-gram counts of a text under that tokenizer."""

    tokenizer: Tokenizer
    frequencies: Frequencies
    original_digest: str | None = None
    """The digest of the full reference, if this is a copy without bi-gram counts. The digest covers those counts, so
    such a copy cannot compute it.
    """

    @classmethod
    def load(cls, folder: Path) -> Self:
        require(
            (folder / COUNTS).is_file(),
            f"{folder} is not a reference: it has no {COUNTS}. Make one with `prelingual reference`.",
        )
        read_run(folder)  # raises if a newer release wrote the folder
        try:
            arrays = load_file(folder / COUNTS)
            tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
            with safe_open(folder / COUNTS, "numpy") as file:
                original_digest, _, checksum = (file.metadata() or {}).get("digests", "").partition(" ")
            size = len(arrays["unigrams"])
            bigrams = None
            if not original_digest:
                bigrams = csr_array((arrays["bigrams"], arrays["successors"], arrays["starts"]), shape=(size, size))
                bigrams.check_format()  # the bigram language reads these in numba code, with no bounds checks
        except Exception as error:  # the tokenizers library raises plain Exception
            raise InputError(f"The reference in {folder} is damaged: {first_line(error)}") from None
        reference = cls(tokenizer, Frequencies(arrays["unigrams"], bigrams), original_digest or None)
        # Without this check, an edited copy would keep the original's digest, and reuse the original's runs.
        require(
            not original_digest or checksum == reference._content_digest,
            f"The reference in {folder} is damaged: its tokenizer or counts have changed.",
        )
        return reference

    def save(self, folder: Path) -> None:
        save_tokenizer(self.tokenizer, folder, POSITIONS)
        with atomic(folder / COUNTS) as partial:  # written last, since it marks the folder as a reference
            partial.write_bytes(self.counts_file())

    def counts_file(self) -> bytes:
        """Serialise the counts, as the contents of `counts.safetensors`."""
        # Both digests share one key, because safetensors writes several keys in a random order.
        metadata = {"digests": f"{self.original_digest} {self._content_digest}"} if self.original_digest else None
        return save(self._arrays, metadata)

    def without_word_pairs(self) -> Reference:
        """Make a copy with the same digest but no bi-gram counts, since rare pairs can reveal phrases of the text."""
        return Reference(self.tokenizer, Frequencies(self.frequencies.unigrams), self.digest)

    @property
    def has_word_pairs(self) -> bool:
        """Whether it has bi-gram counts. A published reference may not."""
        return self.frequencies.bigrams is not None

    @property
    def vocab_size(self) -> int:
        return self.tokenizer.get_vocab_size()

    @property
    def digest(self) -> str:
        return self.original_digest or self._content_digest

    @cached_property
    def _content_digest(self) -> str:
        return digest_bytes(tokenizer_digest(self.tokenizer).encode(), *self._arrays.values())

    @property
    def _arrays(self) -> dict[str, np.ndarray]:
        unigrams = self.frequencies.unigrams.astype("<i8")
        bigrams = self.frequencies.bigrams
        if bigrams is None:
            return {"unigrams": unigrams}
        return {
            "unigrams": unigrams,
            "starts": bigrams.indptr.astype("<i8"),
            "successors": bigrams.indices.astype("<i4"),
            "bigrams": bigrams.data.astype("<i8"),
        }


def learn_reference(batches: Batches, vocab_size: int) -> Reference:
    """Train a WordPiece tokenizer on a text, number its tokens by frequency, and count them."""
    share = unspaced_share(chain.from_iterable(batches()))
    unspaced = share >= MIN_UNSPACED_SHARE
    pieces = _learn_pieces(batches, vocab_size - FIRST_ID, share if unspaced else 0)
    unigrams, bigrams = _count(batches, text_tokenizer(pieces, unspaced))
    require(
        np.count_nonzero(unigrams) >= 2, "The text is too small for a reference: it has fewer than two distinct tokens."
    )
    order = np.argsort(-unigrams, kind="stable")  # the pieces are sorted, so ties are in alphabetical order
    bigrams = bigrams[order][:, order]
    bigrams.sort_indices()
    tokenizer = text_tokenizer([pieces[index] for index in order], unspaced)
    return Reference(tokenizer, Frequencies(unigrams[order], bigrams))


def count_reference(batches: Batches, tokenizer: Tokenizer) -> Reference:
    """Count a text with an existing tokenizer, whose ids must not change because a model was trained with them."""
    return Reference(tokenizer, Frequencies(*_count(batches, tokenizer)))


def _learn_pieces(batches: Batches, size: int, unspaced: float) -> list[str]:
    """Learn a WordPiece vocabulary of at most `size` pieces, deterministically, and return it sorted.

    `unspaced` is the share of the text that is written without spaces.
    """
    template = text_tokenizer([], unspaced > 0)
    learner = Tokenizer(models.WordPiece())
    learner.normalizer, learner.pre_tokenizer = template.normalizer, template.pre_tokenizer
    alphabet, word_letters = _alphabet(_letters_by_frequency(batches, template), template, size, unspaced)
    trainer = trainers.WordPieceTrainer(
        vocab_size=size,
        initial_alphabet=alphabet,
        limit_alphabet=len(alphabet),
        # Otherwise the trainer numbers these in hash order, which breaks ties between merges differently on each run.
        special_tokens=[f"##{letter}" for letter in word_letters],
        show_progress=False,
    )
    learner.train_from_iterator(batches(), trainer)
    return sorted(learner.get_vocab())


def _alphabet(letters: list[str], template: Tokenizer, size: int, unspaced: float) -> tuple[list[str], list[str]]:
    """Choose the letters to keep, and among them those that can continue a word. `letters` is in order of frequency.

    Such a letter takes two pieces, "a" and "##a". The rarest letters are dropped, to keep half the vocabulary for
    longer pieces. Text without spaces has few longer pieces, so its letters may fill up to nine tenths.
    """

    def is_one_word(text: str) -> bool:
        return len(template.pre_tokenizer.pre_tokenize_str(text)) == 1

    if not unspaced:
        alphabet = sorted(letters[: size // 4])
        return alphabet, [letter for letter in alphabet if is_one_word(f"a{letter}")]
    # A Thai vowel mark continues only a Thai letter.
    continuing = {
        letter
        for letter in letters
        if any(is_one_word(template.normalizer.normalize_str(first + letter)) for first in "aก")
    }
    pieces_used = np.cumsum([1 + (letter in continuing) for letter in letters])
    alphabet = sorted(letters[: np.count_nonzero(pieces_used <= size * max(0.5, 0.9 * unspaced))])
    return alphabet, [letter for letter in alphabet if letter in continuing]


def _letters_by_frequency(batches: Batches, template: Tokenizer) -> list[str]:
    """List the characters of the normalised text, the most frequent first."""
    counts: Counter[str] = Counter()
    for batch in batches():
        codes = np.bincount(np.frombuffer(normalize("NFC", " ".join(batch)).encode("utf-32-le"), np.uint32))
        for code in np.flatnonzero(codes):
            for letter in template.normalizer.normalize_str(chr(code)).strip():
                counts[letter] += int(codes[code])
    return sorted(counts, key=lambda letter: (-counts[letter], letter))


def _count(batches: Batches, tokenizer: Tokenizer) -> tuple[np.ndarray, Any]:
    """Count uni-grams and bi-grams, indexed by `id - FIRST_ID`. No bi-gram spans two texts or an unknown token."""
    size = tokenizer.get_vocab_size() - FIRST_ID
    unigrams = np.zeros(size, np.int64)
    bigrams = csr_array((size, size), dtype=np.int64)
    for batch in batches():
        rows = encode_texts(tokenizer, batch)
        integers = rows.ids - FIRST_ID
        known = integers >= 0
        unigrams += np.bincount(integers[known], minlength=size)
        pair_starts = np.flatnonzero(known[:-1] & known[1:] & (row_positions(rows.lengths)[1:] > 0))
        pairs = integers[pair_starts], integers[pair_starts + 1]
        bigrams += coo_array((np.ones(len(pair_starts), np.int64), pairs), shape=(size, size)).tocsr()
    return unigrams, bigrams
