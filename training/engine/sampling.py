"""Choose the rows of each step. A batch depends only on the seed and the step, so resuming needs no sampler state."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial

import numpy as np

from prelingual.datasets_scripts.corpora.corpus import Corpus
from prelingual.datasets_scripts.rows import Rows, offsets_of
from prelingual.datasets_scripts.tokenization.special_tokens import FIRST_ID
from prelingual.modeling.batches import Batch
from prelingual.modeling.objectives import Objective
from prelingual.runs import Json
from prelingual.seeds import stream
from prelingual.training.engine.growing_rows import GrowingRows
from prelingual.training.recipes.presets import Hyperparameters

BLOCKS_PER_WINDOW = 8
COUNTED_TOKENS = 200_000_000  # enough for the rarest token of any usual vocabulary to appear

type RowSource = Callable[[int], Rows]
"""A function from a step number to that step's rows."""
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


def shuffled_rows(rows: Rows, training: Hyperparameters) -> RowSource:
    """Return each step's rows, out of rows that are all in memory."""
    order = RowOrder([len(rows)], lambda _: rows, training.seed)
    return lambda step: order.rows(step, training.batch_size)[0]


def corpus_rows(corpus: Corpus, training: Hyperparameters) -> RowSource:
    """Return each step's rows of a corpus, which are shorter at first if the run has `--grow-rows`."""
    order = RowOrder(corpus.block_sizes("train"), partial(corpus.block, "train"), training.seed)
    growing = GrowingRows(corpus, training)

    def rows(step: int) -> Rows:
        if step < growing.steps and growing.are_drawn:
            return growing.drawn(step)
        whole, _ = order.rows(step, training.batch_size)
        return whole.in_pieces(growing.limit(step)) if step < growing.steps else whole

    return rows


def language_modeling_batches(
    rows: RowSource, vocab_size: int, training: Hyperparameters, objective: Objective, output_only: bool = False
) -> BatchSource:
    """Return batches whose targets the objective chooses."""
    return lambda step: objective.batch(
        rows(step), vocab_size, stream(training.seed, "masks", step), training.mask_rate, output_only
    )


def supervised_batches(rows: Rows, labels: np.ndarray, training: Hyperparameters) -> BatchSource:
    """Return batches with one label for each row. Integer labels are classes, and floats are regression targets."""
    order = RowOrder([len(rows)], lambda _: rows, training.seed)

    def batch(step: int) -> Batch:
        chosen, indices = order.rows(step, training.batch_size)
        return Batch.of_rows(chosen, labels[indices])

    return batch


def answer_batches(rows: Rows, answer_lengths: np.ndarray, training: Hyperparameters) -> BatchSource:
    """Return batches in which a causal model predicts only the answer that ends each row."""
    order = RowOrder([len(rows)], lambda _: rows, training.seed)

    def batch(step: int) -> Batch:
        chosen, indices = order.rows(step, training.batch_size)
        return Batch.of_answers(chosen, answer_lengths[indices])

    return batch


def corpus_coverage(corpus: Corpus, training: Hyperparameters, tokens: int) -> Json:
    """Measure how much of the corpus a run saw: distinct tokens, epochs, and the fraction of the vocabulary.

    It reads the first epoch's rows again, so that checkpoints need not store counts. `tokens` is the total that the run
    trained on, including each row's two special tokens.
    """
    sizes = corpus.block_sizes("train")
    growing, rows_at = GrowingRows(corpus, training), corpus_rows(corpus, training)
    rows = training.steps * training.batch_size
    epochs = rows / sum(sizes)
    repeats = epochs > 1 and not growing.are_drawn
    # Every step with short rows is read, since those steps have more rows than the batch size.
    steps = min(training.steps, max(growing.steps, COUNTED_TOKENS // (training.batch_size * corpus.longest)))
    counts = np.zeros(corpus.vocab_size, np.int64)
    for part in corpus.blocks("train") if repeats else map(rows_at, range(steps)):
        counts += np.bincount(part.ids, minlength=len(counts))
        rows += len(part) - training.batch_size
    return {
        "distinct_tokens": int(counts.sum()) if repeats else tokens - 2 * rows,
        "epochs": epochs,
        "vocabulary_used": float(np.mean(counts[FIRST_ID:] > 0)),
    }
