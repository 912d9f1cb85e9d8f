"""Statistics that apply to the rows of any corpus: the repeat rate, and the uni-gram and bi-gram entropies."""

import numpy as np

from prelingual.datasets_scripts.rows import Rows, row_positions


def repeat_rate(rows: Rows) -> float:
    """Compute the fraction of tokens that already occurred earlier in the same row."""
    # One key for each combination of row and token, so that distinct keys count first occurrences.
    keys = np.sort(np.repeat(np.arange(len(rows)), rows.lengths) * (int(rows.ids.max()) + 1) + rows.ids)
    return float(1 - (1 + np.count_nonzero(np.diff(keys))) / len(keys))


def held_out_entropies(rows: Rows) -> tuple[float, float]:
    """Estimate the uni-gram and bi-gram entropies, in nats, as losses on held-out tokens.

    Both models are counted on the first nine tenths of the tokens and scored on the last tenth. The bi-gram model is
    interpolated with the uni-gram model, at the best of several weights. Without held-out tokens the bi-gram entropy
    would be low for any language, since most pairs occur only once.
    """
    size = int(rows.ids.max()) + 2  # one extra id marks the start of a row
    cut = len(rows.ids) * 9 // 10
    current = rows.ids.astype(np.int64)
    previous = np.where(row_positions(rows.lengths) == 0, size - 1, np.roll(current, 1))
    pairs = previous * size + current
    seen_pairs = np.sort(pairs[:cut])
    pair_counts = seen_pairs.searchsorted(pairs[cut:], "right") - seen_pairs.searchsorted(pairs[cut:])
    unigram = (np.bincount(current[:cut], minlength=size)[current[cut:]] + 0.5) / (cut + 0.5 * len(np.unique(current)))
    context_counts = np.bincount(previous[:cut], minlength=size)[previous[cut:]]
    bigram = np.where(context_counts > 0, pair_counts / np.maximum(context_counts, 1), unigram)
    losses = [float(-np.log(weight * bigram + (1 - weight) * unigram).mean()) for weight in np.linspace(0, 0.99, 12)]
    return losses[0], min(losses)
