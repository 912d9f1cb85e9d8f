"""The intervals, on runs whose noise is known."""

import numpy as np
import pytest

from prelingual.studies.report.bootstrap import Bootstrap, Estimate

BOOTSTRAP = Bootstrap()


def spread(groups):
    """Of the mean, where each run has one score on every resample of the rows."""
    matrices = [np.repeat(np.array(group, float)[:, None], BOOTSTRAP.size, 1) for group in groups]
    return BOOTSTRAP.over_seeds("arm", "cell", matrices).std()


def test_rows_give_the_binomial_error_and_are_paired():
    labels = np.zeros(1000)
    first, second = (np.arange(1000) >= 700).astype(float), (np.arange(1000) >= 690).astype(float)
    [one], [other] = (BOOTSTRAP.over_rows("task", "accuracy", labels, [said]) for said in (first, second))
    assert one.std() == pytest.approx((0.7 * 0.3 / 1000) ** 0.5, rel=0.05)
    # The arms differ in ten rows. Unpaired, the error would be 0.02 and hide that.
    gain = Estimate(0.7, one) - Estimate(0.69, other)
    assert gain.resampled.std() == pytest.approx((0.01 * 0.99 / 1000) ** 0.5, rel=0.05) and not gain.is_noise()


def test_pretraining_seeds_are_outermost():
    # Many fine-tuning seeds cannot make up for two models: pooled, these 40 runs would give 0.08.
    assert spread([[0] * 20, [1] * 20]) == pytest.approx(0.5 / 2**0.5, rel=0.05)
    assert spread([[0, 1] * 10, [0, 1] * 10]) == pytest.approx(0.5 / 40**0.5, rel=0.05)


def test_an_arm_draws_the_same_models_on_every_task():
    groups = [np.full((1, BOOTSTRAP.size), score) for score in (0.0, 1.0)]
    first, second = (BOOTSTRAP.over_seeds("arm", task, groups) for task in ("stsb", "mrpc"))
    assert (first == second).all() and (first != BOOTSTRAP.over_seeds("other", "stsb", groups)).any()


def test_a_correction_widens_an_interval():
    estimate = Estimate(2.3, np.random.default_rng(0).normal(2.3, 1, Bootstrap(10).size))
    assert estimate.interval() == pytest.approx((2.3 - 1.96, 2.3 + 1.96), abs=0.1)
    assert estimate.interval(10) == pytest.approx((2.3 - 2.81, 2.3 + 2.81), abs=0.2)
    assert not estimate.is_noise() and estimate.is_noise(10)
