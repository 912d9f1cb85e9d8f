"""A hierarchical bootstrap: pre-training seeds outermost, then fine-tuning seeds, with rows paired between arms."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from prelingual.evaluation.metrics import scorer
from prelingual.seeds import stream

LEVEL = 0.95
RESAMPLES = 2000
IN_EACH_TAIL = 10  # at least, however far a correction pushes an interval out
COUNTS_AT_ONCE = 120_000  # which the processor's cache can hold
RESAMPLES_AT_ONCE = 16  # at least, since a metric reads each run's predictions anew for them


@dataclass(frozen=True, eq=False)
class Estimate:
    value: float
    resampled: np.ndarray
    """Its value in each resample. The same place in two estimates has the same draws, which is what pairs them."""

    @classmethod
    def mean(cls, parts: Sequence[Estimate]) -> Estimate:
        return cls(float(np.mean([part.value for part in parts])), np.mean([part.resampled for part in parts], 0))

    def __sub__(self, other: Estimate) -> Estimate:
        return Estimate(self.value - other.value, self.resampled - other.resampled)

    def interval(self, among: int = 1) -> tuple[float, float]:
        """By percentiles. Bonferroni's correction widens it, so that `among` of them all hold at once."""
        tail = (1 - LEVEL) / 2 / among
        low, high = np.quantile(self.resampled, [tail, 1 - tail])
        return float(low), float(high)

    def is_noise(self, among: int = 1) -> bool:
        low, high = self.interval(among)
        return low <= 0 <= high


class Bootstrap:
    """Every draw has a stream of its own name, so a report repeats exactly, and a new arm moves no other's figures."""

    def __init__(self, contrasts: int = 0) -> None:
        self.size = max(RESAMPLES, round(IN_EACH_TAIL * contrasts / ((1 - LEVEL) / 2)))

    def over_rows(self, name: str, metric: str, labels: np.ndarray, runs: Sequence[np.ndarray]) -> np.ndarray:
        """Each run's score in each resample of the rows. An undefined one counts as 0."""
        rng, rows = stream(0, f"rows of {name}"), len(labels)
        step, scores = max(RESAMPLES_AT_ONCE, COUNTS_AT_ONCE // rows), np.empty((len(runs), self.size))
        for first in range(0, self.size, step):
            drawn = rng.integers(rows, size=(min(step, self.size - first), rows))
            counts = np.array([np.bincount(resample, minlength=rows) for resample in drawn], float)
            scores[:, first : first + step] = list(map(scorer(metric, counts, labels), runs))
        return np.nan_to_num(scores)

    def over_seeds(self, models: str, cell: str, groups: Sequence[np.ndarray]) -> np.ndarray:
        """The mean over resampled seeds. Each group is one pre-trained model's runs, from `over_rows`.

        Cells that name the same `models` draw the same ones: a good model is good on all of its tasks at once.
        """
        chosen = stream(0, f"models of {models}").integers(len(groups), size=(len(groups), self.size))
        rng, total = stream(0, f"runs of {cell}"), np.zeros(self.size)
        for draw in chosen:  # a model that is drawn twice has its runs drawn twice
            for number, runs in enumerate(groups):
                [resamples] = np.nonzero(draw == number)
                total[resamples] += runs[rng.integers(len(runs), size=(len(runs), len(resamples))), resamples].mean(0)
        return total / len(groups)
