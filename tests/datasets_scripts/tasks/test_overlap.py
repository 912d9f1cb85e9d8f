"""The generated task `overlap`."""

from collections import Counter

import numpy as np
import pytest
from support.data import task_of


def test_overlaps_label_is_the_share_kept():
    task = task_of("overlap")
    train, validation = task.load("train"), task.load("validation")
    assert not set(train.texts) & set(validation.texts)
    rows = [[text.split() for text in texts] for texts in train.texts]
    assert {len(first) for first, _ in rows} == set(range(6, 16))
    shared = np.array([(Counter(first) & Counter(second)).total() / len(first) for first, second in rows])
    assert (shared >= train.labels - 1e-6).all()
    assert (shared - train.labels).mean() < 0.06  # a fresh token may happen to match
    assert train.labels.mean() == pytest.approx(0.5, abs=0.02)
    assert np.mean([first == second for first, second in rows]) < 0.002
