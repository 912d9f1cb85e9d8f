"""How much of a corpus and its vocabulary a run has met. Arms that differ in these differ in more than structure."""

from functools import partial

import numpy as np

from prelingual.datasets_scripts.corpus import BLOCK_TOKENS, Corpus
from prelingual.datasets_scripts.layout import FIRST_ID
from prelingual.runs import Json
from prelingual.training.order import Order
from prelingual.training.presets import Training

COUNTED_TOKENS = 200_000_000  # by when the rarest token of any usual vocabulary has been met


def exposure(corpus: Corpus, training: Training, tokens: int) -> Json:
    """Counted by going over the first epoch's rows again, so that a checkpoint need hold no tally.

    `tokens` are all that the run took, with each row's two special ones.
    """
    sizes = corpus.block_sizes("train")
    order, drawn = Order(sizes, partial(corpus.block, "train"), training.seed), training.steps * training.batch_size
    repeats, part = drawn > sum(sizes), BLOCK_TOKENS // corpus.longest
    distinct = sum(sizes) if repeats else min(drawn, COUNTED_TOKENS // corpus.longest)
    counts = np.zeros(corpus.vocab_size, np.int64)
    for first in range(0, distinct, part):
        rows, _ = order.between(first, min(first + part, distinct))
        counts += np.bincount(rows.ids, minlength=len(counts))
    return {
        "distinct_tokens": int(counts.sum()) if repeats else tokens - 2 * drawn,
        "epochs": drawn / sum(sizes),
        "vocabulary_used": float(np.mean(counts[FIRST_ID:] > 0)),
    }
