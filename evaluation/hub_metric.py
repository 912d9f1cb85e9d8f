"""The metrics as an `evaluate` metric. `evaluate.load("glue")` would fetch and run code from the Hub."""

from collections.abc import Sequence

import datasets
import evaluate
import numpy as np

from prelingual.evaluation.metrics import measure


class TaskMetric(evaluate.Metric):
    def _info(self) -> evaluate.MetricInfo:
        number = datasets.Value("float64")  # an integer type would cut a regression's predictions in silence
        return evaluate.MetricInfo(
            description="GLUE's metrics, and macro F1. Classes are given by number.",
            citation="",
            features=datasets.Features({"predictions": number, "references": number}),
        )

    def _compute(
        self, predictions: list[float], references: list[float], names: Sequence[str]
    ) -> dict[str, float | None]:
        return {name: measure(name, np.array(references), np.array(predictions)) for name in names}
