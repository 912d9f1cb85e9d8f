"""What the shuffled and unigram controls keep of a corpus, and what they remove."""

from collections import Counter
from pathlib import Path
from statistics import fmean

import numpy as np
import pytest
from datasets import load_dataset
from support.commands import fails, run
from support.languages import follows, sample, write_language

from prelingual.datasets_scripts.corpora.opening import open_corpus


@pytest.fixture(params=["echo", "dyck:K4", "twins.py,vocab_size=30", "built", "text:{},min_length=20,max_length=30"])
def language(request, text):
    write_language()
    run("build copy,vocab_size=50 --tokens 200000 --out built")
    return request.param.format(text)


def first_blocks(language, control):
    return [open_corpus(name).block("train", 0) for name in (language, f"{language},control={control}")]


def test_the_shuffled_control_keeps_each_rows_tokens_and_separator(language):
    rows, shuffled = (block.to_lists()[:300] for block in first_blocks(language, "shuffled"))
    assert list(map(Counter, rows)) == list(map(Counter, shuffled))
    assert all(np.array_equal(np.equal(row, 2), np.equal(other, 2)) for row, other in zip(rows, shuffled, strict=True))
    assert fmean(row == other for row, other in zip(rows, shuffled, strict=True)) < 0.02


def test_the_unigram_control_keeps_the_frequencies_and_the_lengths(language):
    rows, drawn = first_blocks(language, "unigram")
    assert np.array_equal(rows.offsets, drawn.offsets) and np.array_equal(rows.ids == 2, drawn.ids == 2)
    shares = [np.bincount(block.ids, minlength=30_000) / len(block.ids) for block in (rows, drawn)]
    assert shares[1] == pytest.approx(shares[0], abs=0.008) and not np.array_equal(rows.ids, drawn.ids)


def test_the_unigram_control_draws_the_languages_own_tokens_independently():
    assert follows([4 * row[0] + row[1] for row in sample("dyck:K2,control=unigram")], [1] * 16)


def test_a_control_is_a_config_of_its_languages_dataset():
    for name in ("shuffle:N4-unigram", "shuffle:N4,control=unigram", "shuffle:N4"):
        run(f"build {name} --tokens 500 --out out")
    assert {path.parent.name for path in Path("out").glob("*/run.json")} == {"N4", "N4-unigram", "N4-control-unigram"}
    built = load_dataset("out", "N4-control-unigram", split="train")["input_ids"]
    assert list(built) == open_corpus("shuffle:N4,control=unigram", tokens=500).block("train", 0).to_lists()
    assert "a control already" in fails("sample out:N4-control-unigram,control=shuffled")
