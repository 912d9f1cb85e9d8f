"""Encoding a task's rows as token ids."""

import numpy as np
from support.data import task_of

from prelingual.datasets_scripts.tasks.encoding import encode
from prelingual.datasets_scripts.tasks.examples import Examples
from prelingual.datasets_scripts.tokenization.reference import Reference
from prelingual.datasets_scripts.tokenization.tokenizer import integer_tokenizer


def test_special_tokens_in_a_sentence_stay_text(reference):
    examples = Examples([("a <pad> dog </s>", "<mask> <s>")], np.zeros(1))
    ids = encode(task_of("stsb"), examples, Reference.load(reference).tokenizer, 128).rows.ids.tolist()
    assert [token for token in ids if token in (0, 1, 2, 4)] == [0, 2, 2]


def test_overlaps_integers_reach_the_model_by_rank():
    task = task_of("overlap")
    examples = task.load("validation")
    for (first, second), ids in zip(
        examples.texts, encode(task, examples, integer_tokenizer(2000), 128).rows.to_lists(), strict=True
    ):
        assert ids == [0, *(int(k) + 5 for k in first.split()), 2, *(int(k) + 5 for k in second.split()), 2]
