"""The one model of uncertainty behind every interval: variance between units, plus variance between scored rows.

A unit is an independent repeat of an arm. It is a pre-trained model, scored as the mean of its fine-tuning runs.
Where the study pre-trained nothing, it is one fine-tuning run.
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
COUNTS_AT_ONCE = 120_000  # which the processor's cache can hold
RESAMPLES_AT_ONCE = 16  # at least, since a metric reads each run's predictions anew for them
DIGITS = 12  # so that rounding error never sets an interval of no width apart from 0


class SeedNoise(NamedTuple):
    """What one set of units adds to an estimate's variance."""

    deviations: dict[int, float]
    """By seed, scaled so that their squares sum to s²/P. Those of one seed are added before they are squared."""
    freedom: int
    """Degrees of freedom: P − 1."""

    @property
    def variance(self) -> float:
        return sum(deviation**2 for deviation in self.deviations.values())


@dataclass(frozen=True, eq=False)
class Estimate:
    value: float
    row_noise: np.ndarray
    """How far each resample of the rows moves the value, with the runs held fixed. All arms share the resamples."""
    seed_noise: Mapping[Hashable, SeedNoise] = field(default_factory=dict)
    """By group of units. Estimates from one group are paired by seed, and those from two are independent."""
    diverged: bool = False
    """Whether it leaves out a run that diverged. That flatters it, so it gets no interval."""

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
        """None where an arm has one unit. Bonferroni's correction lets `among` intervals all hold at once."""
        parts = [(noise.variance, float(noise.freedom)) for noise in self.seed_noise.values()]
        if self.diverged or any(freedom == 0 for _, freedom in parts):
            return None
        variances, freedoms = np.array([*parts, (self.row_noise.var(), inf)]).T
        quantile = 1 - (1 - LEVEL) / 2 / among
        if freedoms.min() == 1:  # Banerjee's interval, since Satterthwaite's is too narrow with two units
            half_width = sqrt(stdtrit(freedoms, quantile) ** 2 @ variances)
        else:
            total, spread = variances.sum(), (variances**2 / freedoms).sum()
            half_width = float(stdtrit(total**2 / spread if spread else inf, quantile)) * sqrt(total)
        return round(self.value - half_width, DIGITS), round(self.value + half_width, DIGITS)


def seed_noise(
    units: Mapping[int, float] | Mapping[int, np.ndarray], statistic: Callable[[np.ndarray], float] = float
) -> SeedNoise:
    """The noise in `statistic` of the units' mean, by the jackknife. For the mean itself that is exactly s²/P."""
    values, count = np.array(list(units.values())), len(units)
    if count == 1:
        return SeedNoise({}, 0)
    left_out = np.array([statistic(rest) for rest in (values.sum(0) - values) / (count - 1)])
    deviations = (left_out.mean() - left_out) * sqrt((count - 1) / count)
    return SeedNoise(dict(zip(units, deviations.tolist(), strict=True)), count - 1)


def resampled_scores(name: str, metric: str, labels: np.ndarray, runs: Sequence[np.ndarray]) -> np.ndarray:
    """Each run's score in each bootstrap resample of the rows. An undefined one counts as 0.

    The draws depend on `name` alone, so a report repeats exactly, and a new arm moves no other's figures.
    """
    rng, rows = stream(0, f"rows of {name}"), len(labels)
    step, scores = max(RESAMPLES_AT_ONCE, COUNTS_AT_ONCE // rows), np.empty((len(runs), RESAMPLES))
    for first in range(0, RESAMPLES, step):
        drawn = rng.integers(rows, size=(min(step, RESAMPLES - first), rows))
        counts = np.array([np.bincount(resample, minlength=rows) for resample in drawn], float)
        scores[:, first : first + step] = list(map(scorer(metric, counts, labels), runs))
    return np.nan_to_num(scores)
