"""What a step is asked to predict. An objective is a function from the step to its global batch."""

from collections.abc import Callable, Sequence

import numpy as np

from prelingual.datasets_scripts.rows import Rows
from prelingual.modeling.batches import Batch
from prelingual.modeling.targets import mask, next_tokens
from prelingual.seeds import stream
from prelingual.training.order import Order
from prelingual.training.presets import Training

Objective = Callable[[int], Batch]


def language_modelling(
    block_sizes: Sequence[int], block: Callable[[int], Rows], vocab_size: int, training: Training, causal: bool = False
) -> Objective:
    order = Order(block_sizes, block, training.seed)

    def batch(step: int) -> Batch:
        rows, _ = order.rows(step, training.batch_size)
        return next_tokens(rows) if causal else mask(rows, vocab_size, stream(training.seed, "masks", step))

    return batch


def supervised(rows: Rows, labels: np.ndarray, training: Training) -> Objective:
    """Integer labels are classes."""
    order = Order([len(rows)], lambda _: rows, training.seed)

    def batch(step: int) -> Batch:
        chosen, numbers = order.rows(step, training.batch_size)
        return Batch.of_rows(chosen, labels[numbers])

    return batch
