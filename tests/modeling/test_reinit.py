"""The controls `--reinit embeddings` and `--reinit permute`."""

import numpy as np
import pytest
from support.commands import run, weights

WORDS = "model.embeddings.tok_embeddings.weight"


@pytest.fixture
def changed(pretrained, stsb):
    def tables(reinit):
        """The token embeddings before and after, once it is seen that nothing else has changed."""
        run("finetune --task stsb --steps 0 --out out --reinit", reinit, "--model", pretrained, "--data", stsb)
        before, after = weights(pretrained), weights("out")
        assert [name for name in before.keys() & after.keys() if (before[name] != after[name]).any()] == [WORDS]
        return before[WORDS], after[WORDS]

    return tables


def test_new_embeddings_are_uncorrelated_with_the_old(changed):
    before, after = changed("embeddings")
    assert abs(np.corrcoef(before.ravel(), after.ravel())[0, 1]) < 0.03 and after.std() == pytest.approx(0.05, rel=0.05)


def test_permuting_moves_the_ordinary_rows_and_keeps_the_special_ones(changed):
    before, after = changed("permute")
    assert (before[:5] == after[:5]).all() and sorted(before.tolist()) == sorted(after.tolist())
    assert (before == after).all(1)[5:].mean() < 0.05
