"""Which rows a step gets: a pure function of the seed and the step, so that resuming needs no sampler's state."""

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


class RowOrder:
    """Each epoch shuffles the blocks, then the rows within a window of a few. Memory holds one window."""

    def __init__(self, block_sizes: Sequence[int], block: Callable[[int], Rows], seed: int) -> None:
        self.sizes, self.block, self.seed = np.array(block_sizes), block, seed
        self.firsts = offsets_of(self.sizes)
        self._epoch = lru_cache(1)(self._plan_epoch)
        self._window = lru_cache(1)(self._load_window)

    def rows(self, step: int, batch_size: int) -> tuple[Rows, np.ndarray]:
        """The rows, and their numbers in the corpus. A batch runs on into the next epoch, so none is short."""
        return self.between(step * batch_size, (step + 1) * batch_size)

    def between(self, place: int, stop: int) -> tuple[Rows, np.ndarray]:
        parts, numbers = [], []
        while place < stop:
            epoch, within = divmod(place, int(self.firsts[-1]))
            _, starts = self._epoch(epoch)
            window = int(np.searchsorted(starts, within, side="right")) - 1
            rows, row_numbers, shuffled = self._window(epoch, window)
            chosen = shuffled[within - starts[window] :][: stop - place]
            parts.append(rows.take(chosen))
            numbers.append(row_numbers[chosen])
            place += len(chosen)
        return Rows.join(parts), np.concatenate(numbers)

    def _plan_epoch(self, epoch: int) -> tuple[np.ndarray, np.ndarray]:
        blocks = stream(self.seed, "blocks", epoch).permutation(len(self.sizes))
        return blocks, offsets_of(self.sizes[blocks])[:-1:BLOCKS_PER_WINDOW]

    def _load_window(self, epoch: int, window: int) -> tuple[Rows, np.ndarray, np.ndarray]:
        blocks = self._epoch(epoch)[0][window * BLOCKS_PER_WINDOW :][:BLOCKS_PER_WINDOW].tolist()
        rows = Rows.join(map(self.block, blocks))
        numbers = np.concatenate([np.arange(self.firsts[block], self.firsts[block + 1]) for block in blocks])
        return rows, numbers, stream(self.seed, "rows", epoch, window).permutation(len(rows))


BatchSource = Callable[[int], Batch]


def language_modelling(
    block_sizes: Sequence[int],
    block: Callable[[int], Rows],
    vocab_size: int,
    training: Hyperparameters,
    objective: Objective,
) -> BatchSource:
    order = RowOrder(block_sizes, block, training.seed)

    def batch(step: int) -> Batch:
        rows, _ = order.rows(step, training.batch_size)
        return objective.batch(rows, vocab_size, stream(training.seed, "masks", step))

    return batch


def supervised(rows: Rows, labels: np.ndarray, training: Hyperparameters) -> BatchSource:
    """Integer labels are classes."""
    order = RowOrder([len(rows)], lambda _: rows, training.seed)

    def batch(step: int) -> Batch:
        chosen, numbers = order.rows(step, training.batch_size)
        return Batch.of_rows(chosen, labels[numbers])

    return batch


COUNTED_TOKENS = 200_000_000  # by when the rarest token of any usual vocabulary has been met


def exposure(corpus: Corpus, training: Hyperparameters, tokens: int) -> Json:
    """Counted by going over the first epoch's rows again, so that a checkpoint need hold no tally.

    `tokens` are all that the run took, with each row's two special ones.
    """
    sizes = corpus.block_sizes("train")
    order, drawn = RowOrder(sizes, partial(corpus.block, "train"), training.seed), training.steps * training.batch_size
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
