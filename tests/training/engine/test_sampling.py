"""The order of the rows, and the masking of tokens."""

import numpy as np
import pytest

from prelingual.datasets_scripts.rows import Rows
from prelingual.modeling.objectives import MASKED
from prelingual.training.config import PretrainConfig
from prelingual.training.engine.sampling import BLOCKS_PER_WINDOW, RowOrder, corpus_rows, language_modeling_batches
from prelingual.training.recipes.presets import PRESETS
from prelingual.training.recipes.pretraining import resolve_pretraining

SIZES = [7] * 20 + [3]


def numbered(index):
    """Row n is n, repeated one to three times."""
    return Rows.from_lists([[n] * (1 + n % 3) for n in range(7 * index, 7 * index + SIZES[index])])


@pytest.mark.parametrize("batch_size", [1, 10, 200])
def test_each_epoch_has_every_row_once_in_a_new_order(batch_size):
    order = RowOrder(SIZES, numbered, seed=0)
    seen = []
    for step in range(300 // batch_size + 1):
        rows, numbers = order.rows(step, batch_size)
        assert rows.to_lists() == [[n] * (1 + n % 3) for n in numbers] and len(rows) == batch_size
        seen += numbers.tolist()
    assert sorted(seen[:143]) == sorted(seen[143:286]) == list(range(143))
    assert seen[:143] != seen[143:286]


def test_a_late_step_reads_one_window_of_a_huge_corpus():
    read = []
    RowOrder([7] * 100_000, lambda index: read.append(index) or numbered(0), seed=0).rows(10**6, 4)
    assert len(read) == BLOCKS_PER_WINDOW


def test_a_batch_depends_on_the_seed_and_step_alone():
    def objective(seed):
        config = PretrainConfig(tokens=5000, seed=seed)
        corpus, training = resolve_pretraining(config).open_corpus(None), PRESETS["tiny"].pretraining.with_flags(config)
        return language_modeling_batches(corpus_rows(corpus, training), corpus.vocab_size, training, MASKED)

    walked = objective(0)
    last = [walked(step) for step in range(12)][-1]
    assert last.rows.digest == objective(0)(11).rows.digest != objective(1)(11).rows.digest


def test_masks_have_their_stated_shares_and_spare_the_special_tokens():
    rng = np.random.default_rng(0)
    rows = Rows.of(rng.integers(5, 10_000, 500_000), np.full(5000, 100))
    batch = MASKED.batch(rows, 10_000, rng)
    shown = batch.rows.ids[batch.targets]
    assert len(shown) / 500_000 == pytest.approx(0.15, abs=0.002)
    assert (shown == 4).mean() == pytest.approx(0.8, abs=0.005)
    assert (shown == batch.labels).mean() == pytest.approx(0.1, abs=0.005)
    assert shown.min() == 4 and batch.labels.min() >= 5
    batch.rows.ids[batch.targets] = batch.labels
    assert batch.rows.to_lists() == [[0, *row, 2] for row in rows.to_lists()]
