"""GLUE's metrics as an `evaluate` metric. `evaluate.load("glue")` would fetch and run code from the Hub."""

from collections.abc import Sequence

import datasets
import evaluate
import numpy as np
from scipy.stats import pearsonr, spearmanr

CORRELATIONS = {"spearmanr": spearmanr, "pearson": pearsonr}


class Correlations(evaluate.Metric):
    def _info(self) -> evaluate.MetricInfo:
        number = datasets.Value("float64")
        return evaluate.MetricInfo(
            description="Spearman's and Pearson's correlation of predictions with labels.",
            citation="",
            features=datasets.Features({"predictions": number, "references": number}),
        )

    def _compute(self, predictions: list[float], references: list[float]) -> dict[str, float | None]:
        if np.ptp(predictions) == 0 or np.ptp(references) == 0:
            return dict.fromkeys(CORRELATIONS)  # undefined, and JSON has no NaN
        return {name: float(measure(predictions, references).statistic) for name, measure in CORRELATIONS.items()}


def compute_metrics(names: Sequence[str], predictions: np.ndarray, labels: np.ndarray) -> dict[str, float | None]:
    scores = Correlations(keep_in_memory=True).compute(predictions=predictions, references=labels)
    return {name: scores[name] for name in names}
