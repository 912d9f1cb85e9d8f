"""A reference: what a natural corpus gives a language. A tokenizer with ids in order of frequency, and counts."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from safetensors import safe_open
from safetensors.numpy import load_file, save
from tokenizers import Tokenizer, models, trainers
lazy from scipy.sparse import coo_array, csr_array

from prelingual.datasets_scripts.rows import places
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


@dataclass(frozen=True, eq=False)
class Reference:
    tokenizer: Tokenizer
    frequencies: Frequencies
    original_digest: str | None = None
    """Set when the bi-gram counts were left out. The digest covers them, so it can no longer be computed."""

    @classmethod
    def load(cls, folder: Path) -> Self:
        require(
            (folder / COUNTS).is_file(),
            f"{folder} is not a reference: it has no {COUNTS}. Make one with `prelingual reference`.",
        )
        read_run(folder)  # refuses a newer format
        try:
            arrays = load_file(folder / COUNTS)
            tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
            with safe_open(folder / COUNTS, "numpy") as file:
                original, _, checksum = (file.metadata() or {}).get("digests", "").partition(" ")
            size, bigrams = len(arrays["unigrams"]), None
            if not original:
                bigrams = csr_array((arrays["bigrams"], arrays["successors"], arrays["starts"]), shape=(size, size))
                bigrams.check_format()  # the chain is walked by compiled code, which checks no index
        except Exception as error:  # tokenizers raises nothing narrower
            raise InputError(f"The reference in {folder} is damaged: {first_line(error)}") from None
        reference = cls(tokenizer, Frequencies(arrays["unigrams"], bigrams), original or None)
        # Otherwise an edited copy would pass for the original, and share its runs.
        require(
            not original or checksum == reference._content_digest,
            f"The reference in {folder} is damaged: its tokenizer or counts have changed.",
        )
        return reference

    def save(self, folder: Path) -> None:
        save_tokenizer(self.tokenizer, folder, POSITIONS)
        with atomic(folder / COUNTS) as partial:  # last, since it marks the folder as a reference
            partial.write_bytes(self.counts_file())

    def counts_file(self) -> bytes:
        # One key, because safetensors writes several in a random order.
        metadata = {"digests": f"{self.original_digest} {self._content_digest}"} if self.original_digest else None
        return save(self._arrays, metadata)

    def without_word_pairs(self) -> Reference:
        """A copy with the same digest and no bi-gram counts, whose rare pairs would give away the text's phrases."""
        return Reference(self.tokenizer, Frequencies(self.frequencies.unigrams), self.digest)

    @property
    def has_word_pairs(self) -> bool:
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
        unigrams, bigrams = self.frequencies.unigrams.astype("<i8"), self.frequencies.bigrams
        if bigrams is None:
            return {"unigrams": unigrams}
        return {
            "unigrams": unigrams,
            "starts": bigrams.indptr.astype("<i8"),
            "successors": bigrams.indices.astype("<i4"),
            "bigrams": bigrams.data.astype("<i8"),
        }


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
