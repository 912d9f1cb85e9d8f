"""What a step is asked to predict. An objective is a function from the step to its global batch."""

from collections.abc import Callable
from functools import partial

import numpy as np

from prelingual.datasets_scripts.corpus import Corpus
from prelingual.datasets_scripts.layout import BOS, EOS, FIRST_ID, MASK
from prelingual.datasets_scripts.rows import Rows
from prelingual.datasets_scripts.seeds import stream
from prelingual.modeling.batches import Batch
from prelingual.training.order import Order
from prelingual.training.presets import Training

Objective = Callable[[int], Batch]

MASKING = {"chosen": 0.15, "masked": 0.8, "replaced": 0.1}
"""The share of tokens to predict; and of those, the shares hidden and swapped. The rest stay as they are."""


def masked_language_modelling(corpus: Corpus, training: Training) -> Objective:
    order = Order(corpus.block_sizes("train"), partial(corpus.block, "train"), training.seed)

    def batch(step: int) -> Batch:
        rows, _ = order.rows(step, training.batch_size)
        return mask(rows, corpus.vocab_size, stream(training.seed, "masks", step))

    return batch


def supervised(rows: Rows, labels: np.ndarray, training: Training) -> Objective:
    """Integer labels are classes."""
    order = Order([len(rows)], lambda _: rows, training.seed)

    def batch(step: int) -> Batch:
        chosen, numbers = order.rows(step, training.batch_size)
        return Batch.of_rows(chosen, labels[numbers])

    return batch


def mask(rows: Rows, vocab_size: int, rng: np.random.Generator) -> Batch:
    rows = rows.wrap(BOS, EOS)
    candidates = np.flatnonzero(rows.ids >= FIRST_ID)
    targets = candidates[rng.random(len(candidates)) < MASKING["chosen"]]
    if not len(targets):  # a batch of a few tokens would have no loss at all
        targets = rng.choice(candidates, 1)
    labels, fate = rows.ids[targets], rng.random(len(targets))
    swapped = np.where(fate < 1 - MASKING["replaced"], labels, rng.integers(FIRST_ID, vocab_size, len(targets)))
    rows.ids[targets] = np.where(fate < MASKING["masked"], MASK, swapped)
    return Batch(rows, targets, labels)
