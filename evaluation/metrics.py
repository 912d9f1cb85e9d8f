"""The metrics, computed for many bootstrap resamples of the same rows at once.

A metric takes the labels and `counts[resample, row]`, the number of times that each resample drew each row. It returns
a function that maps predictions to one score for each resample. So the work that depends only on the labels is done
once, however many runs are scored. An ordinary score is that of the single resample that has each row once.
"""

from collections.abc import Callable

import numpy as np
from scipy.sparse import csr_array

type Scorer = Callable[[np.ndarray], np.ndarray]
type Metric = Callable[[np.ndarray, np.ndarray], Scorer]

CORRELATIONS = ("pearson", "spearmanr")
LOWER_IS_BETTER = ("loss", "perplexity")


def scorer(metric: str, counts: np.ndarray, labels: np.ndarray) -> Scorer:
    """Return a function that scores one run's predictions on every resample, by the named metric."""
    return METRICS[metric](counts, labels)


def measure(metric: str, labels: np.ndarray, predictions: np.ndarray) -> float | None:
    """Score predictions without resampling. An undefined score is None, since JSON has no NaN."""
    [score] = scorer(metric, np.ones((1, len(labels))), labels)(predictions)
    return None if np.isnan(score) else float(score)


def direction(metric: str) -> int:
    """Return 1 or -1: the factor to multiply a score by so that higher is better."""
    return -1 if metric in LOWER_IS_BETTER else 1


def best_constant(metric: str, labels: np.ndarray) -> float:
    """Return the constant prediction that scores best on these labels. For a correlation, all constants are equal."""
    answers = labels[:1] if metric in CORRELATIONS else np.unique(labels)
    return max(answers, key=lambda answer: measure(metric, labels, np.full(len(labels), answer)) or 0)


def accuracy(counts: np.ndarray, labels: np.ndarray) -> Scorer:
    total = counts.sum(1)
    return lambda predictions: counts @ (labels == predictions).astype(float) / total


def f1(counts: np.ndarray, labels: np.ndarray) -> Scorer:
    """The F1 score of class 1, as in GLUE."""
    actual = (labels == 1).astype(float)

    def score(predictions: np.ndarray) -> np.ndarray:
        predicted = (predictions == 1).astype(float)
        return _ratio(2 * (counts @ (actual * predicted)), counts @ (actual + predicted))

    return score


def macro_f1(counts: np.ndarray, labels: np.ndarray) -> Scorer:
    """The mean F1 score of the classes that occur among the labels or the predictions."""

    def score(predictions: np.ndarray) -> np.ndarray:
        actual, predicted, correct = _class_counts(counts, labels, predictions)
        return _ratio(2 * correct, actual + predicted).sum(1) / np.count_nonzero(actual + predicted, axis=1)

    return score


def matthews_correlation(counts: np.ndarray, labels: np.ndarray) -> Scorer:
    def score(predictions: np.ndarray) -> np.ndarray:
        actual, predicted, correct = _class_counts(counts, labels, predictions)
        total = actual.sum(1)
        variances = (total**2 - (actual**2).sum(1)) * (total**2 - (predicted**2).sum(1))
        return _ratio(total * correct.sum(1) - (actual * predicted).sum(1), np.sqrt(variances))

    return score


def pearson(counts: np.ndarray, labels: np.ndarray) -> Scorer:
    """Pearson's correlation. It is NaN if the labels or the predictions are constant."""
    weights = counts / counts.sum(1, keepdims=True)
    drawn_row = counts.argmax(1)[:, None]

    def mean_product(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return np.einsum("ij,ij,ij->i", weights, first, second)

    def moments(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        # Subtracting a value that the resample drew makes the variance of constant values exactly zero.
        shifted = values - values[drawn_row]
        mean = np.einsum("ij,ij->i", weights, shifted)
        return shifted, mean, mean_product(shifted, shifted) - mean**2

    x, x_mean, x_variance = moments(labels)

    def score(predictions: np.ndarray) -> np.ndarray:
        y, y_mean, y_variance = moments(predictions)
        with np.errstate(invalid="ignore", divide="ignore"):
            return (mean_product(x, y) - x_mean * y_mean) / np.sqrt(x_variance * y_variance)

    return score


def spearmanr(counts: np.ndarray, labels: np.ndarray) -> Scorer:
    """Spearman's rank correlation. It is NaN if the labels or the predictions are constant."""
    counts_by_row = np.ascontiguousarray(counts.T)  # sparse products are fastest with each row's resamples adjacent
    label_ties, label_ranks, label_squares = _centred_ranks(counts_by_row, labels)
    weighted_label_ranks = counts_by_row * (label_ties @ label_ranks)

    def score(predictions: np.ndarray) -> np.ndarray:
        ties, ranks, squares = _centred_ranks(counts_by_row, predictions)
        with np.errstate(invalid="ignore"):
            return np.einsum("ij,ij->j", ties.T @ weighted_label_ranks, ranks) / np.sqrt(squares * label_squares)

    return score


def ratio(counts: np.ndarray, labels: np.ndarray) -> Scorer:
    """The sum of the predictions over the sum of the labels, such as the right tokens over all the answers' tokens."""
    total = counts @ labels
    return lambda predictions: _ratio(counts @ predictions, total)


def loss(counts: np.ndarray, labels: np.ndarray) -> Scorer:
    """A language model's loss, in nats per token.

    A row's label is its number of scored tokens, and its prediction is the sum of their losses.
    """
    return ratio(counts, labels)


def perplexity(counts: np.ndarray, labels: np.ndarray) -> Scorer:
    mean_loss = loss(counts, labels)
    return lambda predictions: np.exp(mean_loss(predictions))


METRICS: frozendict[str, Metric] = frozendict(
    {
        metric.__name__: metric
        for metric in (accuracy, f1, macro_f1, matthews_correlation, pearson, spearmanr, ratio, loss, perplexity)
    }
)


def _one_hot(groups: np.ndarray, size: int, weights: np.ndarray | None = None) -> csr_array:
    """Return a sparse `[row, group]` matrix of each row's group. Multiplying by it sums over the rows of each group."""
    weights = np.ones(len(groups)) if weights is None else weights
    matrix = csr_array((weights, groups.astype(int), np.arange(len(groups) + 1)), shape=(len(groups), size))
    matrix.check_format()  # without this check, a negative class would be read from outside the array
    return matrix


def _class_counts(
    counts: np.ndarray, labels: np.ndarray, predictions: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Count, as `[resample, class]`, the rows labelled with a class, those predicted as it, and those that are both."""
    size = int(max(labels.max(), predictions.max(), 1)) + 1
    actual = counts @ _one_hot(labels, size)
    predicted = counts @ _one_hot(predictions, size)
    correct = counts @ _one_hot(labels, size, (labels == predictions).astype(float))
    return actual, predicted, correct


def _centred_ranks(counts_by_row: np.ndarray, values: np.ndarray) -> tuple[csr_array, np.ndarray, np.ndarray]:
    """Rank the values in every resample with a single sort.

    Return the one-hot matrix that groups tied rows, each group's rank minus the mean rank as `[group, resample]`, and
    each resample's sum of the squares of those ranks.
    """
    distinct, groups = np.unique(values, return_inverse=True)
    ties = _one_hot(groups, len(distinct))
    group_sizes = ties.T @ counts_by_row
    ranks = group_sizes.cumsum(0)
    ranks += ranks - ranks[-1]  # doubling keeps the mean rank of a tie whole, and does not change a correlation
    ranks -= group_sizes
    return ties, ranks, np.einsum("ij,ij,ij->j", group_sizes, ranks, ranks)


def _ratio(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """Divide, giving 0 where the denominator is 0, as scikit-learn does."""
    return np.divide(numerator, denominator, out=np.zeros(numerator.shape), where=denominator > 0)
