"""Any corpus's matched controls: the same rows' lengths, separators and token frequencies, with less structure."""

from functools import cached_property

import numpy as np

from prelingual.datasets_scripts.corpora.corpus import Corpus
from prelingual.datasets_scripts.languages.base import shuffled_within
from prelingual.datasets_scripts.rows import Rows
from prelingual.datasets_scripts.tokenization.frequencies import Frequencies
from prelingual.datasets_scripts.tokenization.special_tokens import FIRST_ID
from prelingual.seeds import stream

COUNTED_BLOCKS = 16  # millions of tokens, from all over the corpus


def shuffled(rows: Rows, rng: np.random.Generator) -> Rows:
    """Each row's tokens in random order. Special tokens, such as separators and masks, stay where they are."""
    ids, places = rows.ids.copy(), np.flatnonzero(rows.ids >= FIRST_ID)
    ids[places] = ids[places[shuffled_within(rng, np.diff(np.searchsorted(places, rows.offsets)))]]
    return Rows(ids, rows.offsets)


def token_counts(corpus: Corpus, blocks: int) -> np.ndarray:
    """How often each id from `FIRST_ID` on occurs in at most this many training blocks, evenly spaced."""
    counted = np.unique(np.linspace(0, len(corpus.block_sizes("train")) - 1, blocks).astype(int)).tolist()
    counts = [np.bincount(corpus.block("train", index).ids, minlength=corpus.vocab_size) for index in counted]
    return np.sum(counts, 0)[FIRST_ID:]


class Control(Corpus):
    def __init__(self, corpus: Corpus, kind: str) -> None:
        self.corpus, self.kind, self.reference = corpus, kind, corpus.reference
        self.recipe = {**corpus.recipe, "control": kind}

    def about(self) -> dict[str, str]:
        return self.corpus.about()

    def block_sizes(self, split: str) -> list[int]:
        return self.corpus.block_sizes(split)

    def block(self, split: str, index: int) -> Rows:
        rows, rng = self.corpus.block(split, index), stream(self.recipe.get("seed", 0), f"control of {split}", index)
        if self.kind == "shuffled":
            return shuffled(rows, rng)
        ids, places = rows.ids.copy(), np.flatnonzero(rows.ids >= FIRST_ID)
        ids[places] = self._frequencies.draw(rng, len(places)) + FIRST_ID
        return Rows(ids, rows.offsets)

    @cached_property
    def _frequencies(self) -> Frequencies:
        return Frequencies(token_counts(self.corpus, COUNTED_BLOCKS))
