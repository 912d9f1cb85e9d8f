"""The metrics, for many resamples of the same rows at once. A plain score is the resample that has each row once.

Each takes `counts[resample, row]`, how often a row was drawn, and gives a score for each resample.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.sparse import csr_array

Metric = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]


def accuracy(counts: np.ndarray, labels: np.ndarray, predictions: np.ndarray) -> np.ndarray:
    return counts @ (labels == predictions).astype(float) / counts.sum(1)


def f1(counts: np.ndarray, labels: np.ndarray, predictions: np.ndarray) -> np.ndarray:
    """Of class 1, as in GLUE."""
    true, said = (labels == 1).astype(float), (predictions == 1).astype(float)
    return _ratio(2 * (counts @ (true * said)), counts @ (true + said))


def macro_f1(counts: np.ndarray, labels: np.ndarray, predictions: np.ndarray) -> np.ndarray:
    """The mean over the classes that occur, as labels or as predictions."""
    true, said, right = _tallies(counts, labels, predictions)
    return _ratio(2 * right, true + said).sum(1) / np.count_nonzero(true + said, axis=1)


def matthews_correlation(counts: np.ndarray, labels: np.ndarray, predictions: np.ndarray) -> np.ndarray:
    true, said, right = _tallies(counts, labels, predictions)
    total = true.sum(1)
    spread = (total**2 - (true**2).sum(1)) * (total**2 - (said**2).sum(1))
    return _ratio(total * right.sum(1) - (true * said).sum(1), np.sqrt(spread))


def pearson(counts: np.ndarray, labels: np.ndarray, predictions: np.ndarray) -> np.ndarray:
    """NaN where either side is constant."""
    shares = counts / counts.sum(1, keepdims=True)
    # Less a value that was drawn, a constant side is exactly zero.
    drawn = counts.argmax(1)[:, None]
    x, y = (side - side[drawn] for side in (labels, predictions))

    def mean(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return np.einsum("ij,ij,ij->i", shares, first, second)

    x_mean, y_mean = (np.einsum("ij,ij->i", shares, side) for side in (x, y))
    with np.errstate(invalid="ignore", divide="ignore"):
        return (mean(x, y) - x_mean * y_mean) / np.sqrt((mean(x, x) - x_mean**2) * (mean(y, y) - y_mean**2))


def spearmanr(counts: np.ndarray, labels: np.ndarray, predictions: np.ndarray) -> np.ndarray:
    return _spearman_against(counts, labels)(predictions)


def loss(counts: np.ndarray, labels: np.ndarray, predictions: np.ndarray) -> np.ndarray:
    """Of a language model, in nats a token. A row's label counts its tokens, and its prediction sums their losses."""
    return _ratio(counts @ predictions, counts @ labels)


def perplexity(counts: np.ndarray, labels: np.ndarray, predictions: np.ndarray) -> np.ndarray:
    return np.exp(loss(counts, labels, predictions))


METRICS: dict[str, Metric] = {
    metric.__name__: metric
    for metric in (accuracy, f1, macro_f1, matthews_correlation, pearson, spearmanr, loss, perplexity)
}
CORRELATIONS = ("pearson", "spearmanr")


def scorer(metric: str, counts: np.ndarray, labels: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """For the predictions of many runs on the same rows, whose labels need ranking only once."""
    return _spearman_against(counts, labels) if metric == "spearmanr" else partial(METRICS[metric], counts, labels)


def measure(metric: str, labels: np.ndarray, predictions: np.ndarray) -> float | None:
    """None where it is undefined, since JSON has no NaN."""
    [score] = METRICS[metric](np.ones((1, len(labels))), labels, predictions)
    return None if np.isnan(score) else float(score)


def direction(metric: str) -> int:
    """What a score is multiplied by so that higher is better."""
    return -1 if metric in ("loss", "perplexity") else 1


def best_constant(metric: str, labels: np.ndarray) -> float:
    """The one answer that scores best on these very rows. For a correlation, any is as good as another."""
    answers = labels[:1] if metric in CORRELATIONS else np.unique(labels)
    return max(answers, key=lambda answer: measure(metric, labels, np.full(len(labels), answer)) or 0)


def _members(groups: np.ndarray, size: int, weights: np.ndarray | None = None) -> csr_array:
    """`[row, group]`: a product with it sums over each group of rows."""
    weights = np.ones(len(groups)) if weights is None else weights
    members = csr_array((weights, groups.astype(int), np.arange(len(groups) + 1)), shape=(len(groups), size))
    members.check_format()  # or a negative class would be read from outside the array
    return members


def _tallies(counts: np.ndarray, labels: np.ndarray, predictions: np.ndarray) -> list[np.ndarray]:
    """For each class, the rows that have it, those predicted to, and those that are both."""
    size = int(max(labels.max(), predictions.max(), 1)) + 1
    sides = (labels, None), (predictions, None), (labels, (labels == predictions).astype(float))
    return [counts @ _members(groups, size, weights) for groups, weights in sides]


def _spearman_against(counts: np.ndarray, labels: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    by_row = np.ascontiguousarray(counts.T)  # sparse products want each row's resamples side by side
    members, ranks, label_spread = _ranked(by_row, labels)
    weighted = by_row * (members @ ranks)

    def score(predictions: np.ndarray) -> np.ndarray:
        members, ranks, spread = _ranked(by_row, predictions)
        with np.errstate(invalid="ignore"):
            return np.einsum("ij,ij->j", members.T @ weighted, ranks) / np.sqrt(spread * label_spread)

    return score


def _ranked(by_row: np.ndarray, values: np.ndarray) -> tuple[csr_array, np.ndarray, np.ndarray]:
    """From one sort: the rows that tie, their rank in each resample less the mean rank, and its sum of squares."""
    distinct, groups = np.unique(values, return_inverse=True)
    members = _members(groups, len(distinct))
    tied = members.T @ by_row
    ranks = tied.cumsum(0)
    ranks += ranks - ranks[-1]  # doubled, which no correlation sees, so that a tie's mean rank is whole
    ranks -= tied
    return members, ranks, np.einsum("ij,ij,ij->j", tied, ranks, ranks)


def _ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    """0 where there is nothing to divide by, as in scikit-learn."""
    return np.divide(above, below, out=np.zeros(above.shape), where=below > 0)
