"""The confidence intervals of the report, from two sources of variance: the seeds and the evaluation rows.

The variance from seeds is measured between an arm's independent repeats. A repeat is a pre-trained model, scored as
the mean of its fine-tuning runs. For an arm that the study did not pre-train, it is one fine-tuning run. Below, P is
the number of repeats and s² is their sample variance. The variance from the rows is measured by a bootstrap.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from math import inf, sqrt
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from prelingual.evaluation.metrics import scorer
from prelingual.seeds import stream

LEVEL = 0.95
RESAMPLES = 2000
COUNTS_AT_ONCE = 120_000  # a batch of resamples × rows that fits in the processor's cache
RESAMPLES_AT_ONCE = 16  # the smallest batch, since a metric reads every run's predictions again for each batch
DIGITS = 12  # intervals are rounded, so that floating-point error cannot make one of zero width exclude 0


class SeedNoise(NamedTuple):
    """The variance that one group of repeats adds to an estimate."""

    deviations: dict[int, float]
    """Each seed's deviation, scaled so that the squares sum to s²/P. Paired estimates add theirs before squaring."""
    freedom: int
    """Degrees of freedom: P − 1."""

    @property
    def variance(self) -> float:
        return sum(deviation**2 for deviation in self.deviations.values())


@dataclass(frozen=True, eq=False)
class Estimate:
    """A score, or a weighted sum of scores, with what is needed to give it an interval."""

    value: float
    row_noise: np.ndarray
    """How far each resample of the rows moves the value, with the runs held fixed. All arms share the resamples."""
    seed_noise: Mapping[Hashable, SeedNoise] = field(default_factory=dict)
    """The noise of each group of repeats. Within a group they are paired by seed, and groups are independent."""
    diverged: bool = False
    """Whether the value leaves out a run that diverged. That flatters it, so it gets no interval."""

    @classmethod
    def weighted_sum(cls, terms: Sequence[tuple[float, Estimate]]) -> Estimate:
        groups: dict[Hashable, SeedNoise] = {}
        for weight, term in terms:
            for group, noise in term.seed_noise.items():
                deviations, freedom = groups.get(group, SeedNoise({}, noise.freedom))
                for seed, deviation in noise.deviations.items():
                    deviations[seed] = deviations.get(seed, 0.0) + weight * deviation
                groups[group] = SeedNoise(deviations, min(freedom, noise.freedom))
        return cls(
            sum(weight * term.value for weight, term in terms),
            np.sum([weight * term.row_noise for weight, term in terms], 0),
            groups,
            any(term.diverged for _, term in terms),
        )

    @classmethod
    def mean(cls, parts: Sequence[Estimate]) -> Estimate:
        return cls.weighted_sum([(1 / len(parts), part) for part in parts])

    def __sub__(self, other: Estimate) -> Estimate:
        return Estimate.weighted_sum([(1, self), (-1, other)])

    def interval(self, among: int = 1) -> tuple[float, float] | None:
        """The 95% interval, Bonferroni-corrected for `among` comparisons.

        Return None if a run diverged, or if an arm has only one repeat.
        """
        parts = [(noise.variance, float(noise.freedom)) for noise in self.seed_noise.values()]
        if self.diverged or any(freedom == 0 for _, freedom in parts):
            return None
        variances, freedoms = np.array([*parts, (self.row_noise.var(), inf)]).T
        quantile = 1 - (1 - LEVEL) / 2 / among
        if freedoms.min() == 1:  # Banerjee's interval, since Satterthwaite's is too narrow with two repeats
            half_width = sqrt(stdtrit(freedoms, quantile) ** 2 @ variances)
        else:  # Student's t, with Satterthwaite's degrees of freedom
            total, spread = variances.sum(), (variances**2 / freedoms).sum()
            half_width = float(stdtrit(total**2 / spread if spread else inf, quantile)) * sqrt(total)
        return round(self.value - half_width, DIGITS), round(self.value + half_width, DIGITS)


def seed_noise(
    repeats: Mapping[int, float] | Mapping[int, np.ndarray], statistic: Callable[[np.ndarray], float] = float
) -> SeedNoise:
    """Estimate the variance of `statistic(mean of the repeats)` by the jackknife. For the plain mean it is s²/P."""
    values = np.array(list(repeats.values()))
    count = len(values)
    if count == 1:
        return SeedNoise({}, 0)
    left_out = np.array([statistic(rest) for rest in (values.sum(0) - values) / (count - 1)])
    deviations = (left_out.mean() - left_out) * sqrt((count - 1) / count)
    return SeedNoise(dict(zip(repeats, deviations.tolist(), strict=True)), count - 1)


def resampled_scores(name: str, metric: str, labels: np.ndarray, runs: Sequence[np.ndarray]) -> np.ndarray:
    """Score each run's predictions on each bootstrap resample of the rows. An undefined score counts as 0.

    The resamples are seeded by `name` alone. So a report is reproducible, and adding an arm changes no other interval.
    """
    rng = stream(0, f"rows of {name}")
    rows = len(labels)
    batch = max(RESAMPLES_AT_ONCE, COUNTS_AT_ONCE // rows)
    scores = np.empty((len(runs), RESAMPLES))
    for first in range(0, RESAMPLES, batch):
        drawn = rng.integers(rows, size=(min(batch, RESAMPLES - first), rows))
        counts = np.array([np.bincount(resample, minlength=rows) for resample in drawn], float)
        scores[:, first : first + batch] = list(map(scorer(metric, counts, labels), runs))
    return np.nan_to_num(scores)
