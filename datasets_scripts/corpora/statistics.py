"""What can be measured of any rows, whatever their rule."""

import numpy as np

from prelingual.datasets_scripts.rows import Rows, places


def repeat_rate(rows: Rows) -> float:
    """The share of the tokens that repeat an earlier one in their row."""
    keys = np.sort(np.repeat(np.arange(len(rows)), rows.lengths) * (int(rows.ids.max()) + 1) + rows.ids)
    return float(1 - (1 + np.count_nonzero(np.diff(keys))) / len(keys))


def held_out_entropies(rows: Rows) -> tuple[float, float]:
    """The loss on the last tenth of the rest's uni-gram counts, and of their best mix with its bi-gram counts.

    The entropy of the counts themselves would be low for any language, since most pairs occur once.
    """
    size, cut = int(rows.ids.max()) + 2, len(rows.ids) * 9 // 10
    after = rows.ids.astype(np.int64)
    before = np.where(places(rows.lengths) == 0, size - 1, np.roll(after, 1))
    pairs = before * size + after
    known = np.sort(pairs[:cut])
    together = known.searchsorted(pairs[cut:], "right") - known.searchsorted(pairs[cut:])
    alone = (np.bincount(after[:cut], minlength=size)[after[cut:]] + 0.5) / (cut + 0.5 * len(np.unique(after)))
    contexts = np.bincount(before[:cut], minlength=size)[before[cut:]]
    given = np.where(contexts > 0, together / np.maximum(contexts, 1), alone)
    losses = [float(-np.log(share * given + (1 - share) * alone).mean()) for share in np.linspace(0, 0.99, 12)]
    return losses[0], min(losses)
