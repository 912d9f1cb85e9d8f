"""Choose the rows of each step. A batch depends only on the seed and the step, so resuming needs no sampler state."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial

import numpy as np

from prelingual.datasets_scripts.corpora.corpus import BLOCK_TOKENS, Corpus
from prelingual.datasets_scripts.rows import Rows, offsets_of
from prelingual.datasets_scripts.tokenization.special_tokens import FIRST_ID
from prelingual.modeling.batches import Batch
from prelingual.modeling.objectives import Objective
from prelingual.runs import Json
from prelingual.seeds import stream
from prelingual.training.recipes.presets import Hyperparameters

BLOCKS_PER_WINDOW = 8
COUNTED_TOKENS = 200_000_000  # enough for the rarest token of any usual vocabulary to appear

type BatchSource = Callable[[int], Batch]
"""A function from a step number to that step's batch."""


class RowOrder:
    """The shuffled order of a corpus's rows, epoch after epoch.

    Each epoch shuffles the blocks, groups them into windows of `BLOCKS_PER_WINDOW`, and shuffles the rows within each
    window. Only one window is in memory at a time.
    """

    def __init__(self, block_sizes: Sequence[int], block: Callable[[int], Rows], seed: int) -> None:
        self.sizes, self.block, self.seed = np.array(block_sizes), block, seed
        self.first_rows = offsets_of(self.sizes)
        self._epoch = lru_cache(1)(self._plan_epoch)
        self._window = lru_cache(1)(self._load_window)

    def rows(self, step: int, batch_size: int) -> tuple[Rows, np.ndarray]:
        """Return a step's rows and their indices in the corpus. A batch may span two epochs, so none is short."""
        return self.between(step * batch_size, (step + 1) * batch_size)

    def between(self, position: int, stop: int) -> tuple[Rows, np.ndarray]:
        """Return the rows from `position` up to `stop` in the shuffled order, and their indices in the corpus."""
        parts, indices = [], []
        while position < stop:
            epoch, within = divmod(position, int(self.first_rows[-1]))
            _, starts = self._epoch(epoch)
            window = int(np.searchsorted(starts, within, side="right")) - 1
            rows, row_indices, shuffled = self._window(epoch, window)
            chosen = shuffled[within - starts[window] :][: stop - position]
            parts.append(rows.take(chosen))
            indices.append(row_indices[chosen])
            position += len(chosen)
        return Rows.join(parts), np.concatenate(indices)

    def _plan_epoch(self, epoch: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the order of the blocks, and the position in the epoch at which each window starts."""
        blocks = stream(self.seed, "blocks", epoch).permutation(len(self.sizes))
        return blocks, offsets_of(self.sizes[blocks])[:-1:BLOCKS_PER_WINDOW]

    def _load_window(self, epoch: int, window: int) -> tuple[Rows, np.ndarray, np.ndarray]:
        """Return a window's rows, their indices in the corpus, and the order in which to take them."""
        blocks = self._epoch(epoch)[0][window * BLOCKS_PER_WINDOW :][:BLOCKS_PER_WINDOW].tolist()
        rows = Rows.join(map(self.block, blocks))
        indices = np.concatenate([np.arange(self.first_rows[block], self.first_rows[block + 1]) for block in blocks])
        return rows, indices, stream(self.seed, "rows", epoch, window).permutation(len(rows))


def language_modeling_batches(
    block_sizes: Sequence[int],
    block: Callable[[int], Rows],
    vocab_size: int,
    training: Hyperparameters,
    objective: Objective,
) -> BatchSource:
    """Return batches whose targets the objective chooses. `block(i)` gives the rows of the corpus's block `i`."""
    order = RowOrder(block_sizes, block, training.seed)

    def batch(step: int) -> Batch:
        rows, _ = order.rows(step, training.batch_size)
        return objective.batch(rows, vocab_size, stream(training.seed, "masks", step))

    return batch


def supervised_batches(rows: Rows, labels: np.ndarray, training: Hyperparameters) -> BatchSource:
    """Return batches with one label for each row. Integer labels are classes, and floats are regression targets."""
    order = RowOrder([len(rows)], lambda _: rows, training.seed)

    def batch(step: int) -> Batch:
        chosen, indices = order.rows(step, training.batch_size)
        return Batch.of_rows(chosen, labels[indices])

    return batch


def corpus_coverage(corpus: Corpus, training: Hyperparameters, tokens: int) -> Json:
    """Measure how much of the corpus a run saw: distinct tokens, epochs, and the fraction of the vocabulary.

    It reads the first epoch's rows again, so that checkpoints need not store counts. `tokens` is the total that the run
    trained on, including each row's two special tokens.
    """
    sizes = corpus.block_sizes("train")
    order = RowOrder(sizes, partial(corpus.block, "train"), training.seed)
    drawn = training.steps * training.batch_size
    repeats = drawn > sum(sizes)
    rows_at_once = BLOCK_TOKENS // corpus.longest
    counted_rows = sum(sizes) if repeats else min(drawn, COUNTED_TOKENS // corpus.longest)
    counts = np.zeros(corpus.vocab_size, np.int64)
    for first in range(0, counted_rows, rows_at_once):
        rows, _ = order.between(first, min(first + rows_at_once, counted_rows))
        counts += np.bincount(rows.ids, minlength=len(counts))
    return {
        "distinct_tokens": int(counts.sum()) if repeats else tokens - 2 * drawn,
        "epochs": drawn / sum(sizes),
        "vocabulary_used": float(np.mean(counts[FIRST_ID:] > 0)),
    }
