"""The confidence intervals, checked on simulated scores whose noise is known."""

import numpy as np
import pytest
from scipy import stats

from prelingual.studies.report.uncertainty import Estimate, resampled_scores, seed_noise

STUDIES = 1000
# Standard deviations in points: of pre-training seeds, of fine-tuning seeds, and of an arm's luck with the rows.
NOISES = {"pre-training": (7, 2, 0.5), "fine-tuning": (1, 7, 0.5), "rows": (0.5, 0.5, 3), "both seeds": (7, 7, 1)}
STANDARD = stats.zscore(np.random.default_rng(0).normal(size=(2, 200)), axis=1)


def arm(name, repeats, row_noise=np.zeros(2)):  # noqa: B008
    return Estimate(float(np.mean(repeats)), row_noise, {name: seed_noise(dict(enumerate(repeats)))})


def simulate(models, runs, noise, against, effect=0):
    """The interval of the difference in each of many studies."""
    rng, (pretraining, finetuning, rows) = np.random.default_rng(0), NOISES[noise]

    def draw(number, scratch, mean):
        scores = mean + rng.normal(0, rows) + rng.normal(0, finetuning, (models, runs))
        repeats = scores[0] if scratch else scores.mean(1) + rng.normal(0, pretraining, models)
        return arm(number, repeats, rows * STANDARD[number])

    return [(draw(0, False, effect) - draw(1, against == "scratch", 0)).interval() for _ in range(STUDIES)]


def share_excluding_zero(intervals):
    return np.mean([interval is not None and not interval[0] <= 0 <= interval[1] for interval in intervals])


@pytest.mark.parametrize("against", ["scratch", "pre-trained"])
@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize("models, runs", [(1, 1), (1, 3), (2, 3), (3, 3)])
def test_the_false_positive_rate_is_at_most_8_percent(models, runs, noise, against):
    intervals = simulate(models, runs, noise, against)
    assert {interval is None for interval in intervals} == {models == 1}
    assert share_excluding_zero(intervals) <= 0.08


@pytest.mark.parametrize("against", ["scratch", "pre-trained"])
@pytest.mark.parametrize("noise", ["pre-training", "fine-tuning", "rows"])
def test_three_by_three_seeds_find_an_effect_of_25_points(noise, against):
    assert share_excluding_zero(simulate(3, 3, noise, against, effect=25)) >= 0.8


def test_without_noise_in_the_rows_it_is_welchs_interval_or_the_paired_one():
    first, second = [60, 64, 71], [50, 58, 59]
    welch = stats.ttest_ind(first, second, equal_var=False)
    gain = arm("first", first) - arm("second", second)
    assert gain.interval() == pytest.approx(tuple(welch.confidence_interval()))
    assert gain.interval(among=10) == pytest.approx(tuple(welch.confidence_interval(0.995)))
    paired = arm("same models", first) - arm("same models", second)
    assert paired.interval() == pytest.approx(tuple(stats.ttest_rel(first, second).confidence_interval()))


def test_two_repeats_give_banerjees_interval():
    gain = arm("first", [60, 64], 2 * STANDARD[0]) - arm("second", [50, 53, 56], 0 * STANDARD[0])
    half_width = np.sqrt(12.706**2 * 4 + 4.303**2 * 3 + 1.96**2 * 4)
    assert gain.interval() == pytest.approx((9 - half_width, 9 + half_width), abs=0.01)


def test_equal_scores_with_no_variance_do_not_differ():
    arms = [arm(name, [0.1] * 3) for name in range(11)]
    assert (Estimate.mean(arms[:10]) - arms[10]).interval() == (0, 0)


def test_rows_give_the_binomial_error_and_are_paired():
    labels = np.zeros(1000)
    first, second = (np.arange(1000) >= 700).astype(float), (np.arange(1000) >= 690).astype(float)
    [one], [other] = (resampled_scores("task", "accuracy", labels, [predicted]) for predicted in (first, second))
    assert one.std() == pytest.approx((0.7 * 0.3 / 1000) ** 0.5, rel=0.05)
    # The arms differ in ten rows. Unpaired, the error would be 0.02 and hide that.
    assert (one - other).std() == pytest.approx((0.01 * 0.99 / 1000) ** 0.5, rel=0.05)
