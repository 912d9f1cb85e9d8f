"""Matched controls, which keep a corpus's row lengths, separators and token frequencies but remove its structure."""

from functools import cached_property

import numpy as np

from prelingual.datasets_scripts.corpora.corpus import Corpus
from prelingual.datasets_scripts.languages.base import shuffled_within
from prelingual.datasets_scripts.rows import Rows
from prelingual.datasets_scripts.tokenization.frequencies import Frequencies
from prelingual.datasets_scripts.tokenization.special_tokens import FIRST_ID
from prelingual.seeds import stream

COUNTED_BLOCKS = 16  # the unigram control counts up to 8M tokens, spread over the corpus


class Control(Corpus):
    """A control of another corpus. The kind "shuffled" shuffles each row, and "unigram" draws every token anew."""

    def __init__(self, corpus: Corpus, kind: str) -> None:
        self.corpus = corpus
        self.kind = kind
        self.reference = corpus.reference
        self.recipe = {**corpus.recipe, "control": kind}
        self.can_draw = corpus.can_draw

    def about(self) -> dict[str, str]:
        return self.corpus.about()

    def block_sizes(self, split: str) -> list[int]:
        return self.corpus.block_sizes(split)

    def block(self, split: str, index: int) -> Rows:
        rng = stream(self.recipe.get("seed", 0), f"control of {split}", index)
        return self._without_structure(self.corpus.block(split, index), rng)

    def draw(self, rng: np.random.Generator, limits: np.ndarray) -> Rows:
        return self._without_structure(self.corpus.draw(rng, limits), rng.spawn(1)[0])

    def _without_structure(self, rows: Rows, rng: np.random.Generator) -> Rows:
        if self.kind == "shuffled":
            return shuffled(rows, rng)
        ids = rows.ids.copy()
        positions = np.flatnonzero(rows.ids >= FIRST_ID)
        ids[positions] = self._frequencies.draw(rng, len(positions)) + FIRST_ID
        return Rows(ids, rows.offsets)

    @cached_property
    def _frequencies(self) -> Frequencies:
        return Frequencies(token_counts(self.corpus, COUNTED_BLOCKS))


def shuffled(rows: Rows, rng: np.random.Generator) -> Rows:
    """Shuffle the tokens within each row. Special tokens, such as separators and masks, stay where they are."""
    ids = rows.ids.copy()
    positions = np.flatnonzero(rows.ids >= FIRST_ID)
    tokens_per_row = np.diff(np.searchsorted(positions, rows.offsets))
    ids[positions] = ids[positions[shuffled_within(rng, tokens_per_row)]]
    return Rows(ids, rows.offsets)


def token_counts(corpus: Corpus, blocks: int) -> np.ndarray:
    """Count each id from `FIRST_ID` on, in at most `blocks` evenly spaced blocks of the training split."""
    counted = np.unique(np.linspace(0, len(corpus.block_sizes("train")) - 1, blocks).astype(int)).tolist()
    counts = [np.bincount(corpus.block("train", index).ids, minlength=corpus.vocab_size) for index in counted]
    return np.sum(counts, 0)[FIRST_ID:]
