"""The metrics, compared with scipy's and scikit-learn's."""

from functools import partial
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics
from support.commands import predicted, read, run
from support.data import task_of, write_glue

from prelingual.evaluation.metrics import METRICS, measure, scorer

LIBRARY_METRICS = {
    "accuracy": metrics.accuracy_score,
    "f1": partial(metrics.f1_score, zero_division=0),
    "macro_f1": partial(metrics.f1_score, average="macro"),
    "matthews_correlation": metrics.matthews_corrcoef,
    "pearson": lambda labels, predictions: stats.pearsonr(labels, predictions).statistic,
    "spearmanr": lambda labels, predictions: stats.spearmanr(labels, predictions).statistic,
    "ratio": lambda totals, parts: sum(parts) / sum(totals),
    "loss": lambda tokens, losses: sum(losses) / sum(tokens),
    "perplexity": lambda tokens, losses: np.exp(sum(losses) / sum(tokens)),
}


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("seed", range(5))
def test_a_resample_scores_the_same_as_its_repeated_rows(metric, seed):
    rng = np.random.default_rng(seed)
    labels = rng.integers(2 if metric == "f1" else 6, size=40).astype(float)
    predictions = np.where(rng.random(40) < 0.5, labels, rng.permutation(labels))
    counts = np.vstack([np.ones(40, int), rng.multinomial(40, np.full(40, 1 / 40), 5)])
    expected = [LIBRARY_METRICS[metric](np.repeat(labels, row), np.repeat(predictions, row)) for row in counts]
    np.testing.assert_allclose(scorer(metric, counts.astype(float), labels)(predictions), expected, atol=1e-12)


def test_constant_predictions_have_no_correlation_and_zero_f1():
    labels, constant = np.array([0.0, 1, 1]), np.full(3, 0.1)
    assert measure("pearson", labels, constant) is measure("spearmanr", labels, constant) is None
    assert measure("f1", labels, np.zeros(3)) == measure("matthews_correlation", labels, np.ones(3)) == 0


def test_a_result_follows_from_its_predictions_file(pretrained):
    data = write_glue(Path("data"), "qqp")
    run("finetune --task qqp --steps 25 --lr 1e-3 --out tuned --model", pretrained, "--data", data)
    _, labels, predictions = predicted("tuned").T
    assert labels.tolist() == task_of("qqp", data).load("validation").labels.tolist() and len(set(predictions)) == 2
    expected = {metric: LIBRARY_METRICS[metric](labels, predictions) for metric in ("f1", "accuracy")}
    assert read("tuned")["metrics"]["validation"] == pytest.approx({**expected, "n": 40})


def test_a_negative_class_is_refused():
    with pytest.raises(ValueError, match=">= 0"):
        measure("macro_f1", np.array([0.0, 1, -1]), np.array([0.0, 1, 1]))
