"""How much of a corpus and its vocabulary a run has met. Arms that differ in these differ in more than structure."""

from functools import partial

import numpy as np

from prelingual.datasets_scripts.corpus import BLOCK_TOKENS, Corpus
from prelingual.datasets_scripts.layout import FIRST_ID
from prelingual.runs import Json
from prelingual.training.order import Order
from prelingual.training.presets import Training


def exposure(corpus: Corpus, training: Training) -> Json:
    """Counted by going over the rows of the first epoch again, so that a checkpoint need hold no tally."""
    sizes = corpus.block_sizes("train")
    order, drawn = Order(sizes, partial(corpus.block, "train"), training.seed), training.steps * training.batch_size
    distinct, part = min(drawn, sum(sizes)), BLOCK_TOKENS // corpus.recipe["parameters"]["max_length"]
    counts = np.zeros(corpus.vocab_size, np.int64)
    for first in range(0, distinct, part):
        rows, _ = order.between(first, min(first + part, distinct))
        counts += np.bincount(rows.ids, minlength=len(counts))
    return {
        "distinct_tokens": int(counts.sum()),
        "epochs": drawn / sum(sizes),
        "vocabulary_used": float(np.mean(counts[FIRST_ID:] > 0)),
    }
