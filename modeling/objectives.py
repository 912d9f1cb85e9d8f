"""What a language model is asked of some rows: masked tokens, or each next one."""

import numpy as np

from prelingual.datasets_scripts.rows import Rows
from prelingual.datasets_scripts.tokenization.special_tokens import BOS, EOS, FIRST_ID, MASK
from prelingual.modeling.batches import Batch

MASKING = {"chosen": 0.15, "masked": 0.8, "replaced": 0.1}
"""The share of tokens to predict; and of those, the shares hidden and swapped. The rest stay as they are."""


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


def next_tokens(rows: Rows) -> Batch:
    rows = rows.wrap(BOS, EOS)
    targets = np.delete(np.arange(len(rows.ids)), rows.offsets[1:] - 1)
    return Batch(rows, targets, rows.ids[targets + 1])


def hidden_targets(batch: Batch, causal: bool) -> np.ndarray:
    """Which targets are tokens of a row that the model cannot see. Only at those does a low loss mean a rule."""
    return ~np.isin(batch.targets + 2, batch.rows.offsets) if causal else batch.rows.ids[batch.targets] == MASK
