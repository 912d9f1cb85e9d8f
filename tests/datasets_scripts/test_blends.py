"""Matched controls, and mixtures."""

from collections import Counter
from pathlib import Path
from statistics import fmean

import numpy as np
import pytest
from datasets import load_dataset
from support.commands import fails, read, run
from support.languages import follows, sample, write_language

from prelingual.datasets_scripts.corpora.opening import open_corpus
from prelingual.datasets_scripts.rows import Rows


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


def test_the_unigram_controls_tokens_are_independent_and_of_the_languages_own():
    assert follows([4 * row[0] + row[1] for row in sample("dyck:K2,control=unigram")], [1] * 16)


def test_a_control_is_a_config_of_its_languages_dataset():
    for name in ("shuffle:N4-unigram", "shuffle:N4,control=unigram", "shuffle:N4"):
        run(f"build {name} --tokens 500 --out out")
    assert {path.parent.name for path in Path("out").glob("*/run.json")} == {"N4", "N4-unigram", "N4-control-unigram"}
    built = load_dataset("out", "N4-control-unigram", split="train")["input_ids"]
    assert list(built) == open_corpus("shuffle:N4,control=unigram", tokens=500).block("train", 0).to_lists()
    assert "a control already" in fails("sample out:N4-control-unigram,control=shuffled")


def test_a_mixture_has_its_parts_rows_by_weight_and_repeats_none():
    corpus = open_corpus("echo,weight=3,min_length=41 + copy,min_length=30,max_length=40", tokens=2_000_000)
    rows = Rows.join(corpus.blocks("train")).to_lists()
    assert (
        fmean(2 in row for row in rows) == pytest.approx(0.75, abs=0.005)
        and 0.5 < fmean(2 in row for row in rows[:99]) < 0.9
    )
    validation = Rows.join(corpus.blocks("validation")).to_lists()
    assert len(set(map(tuple, rows + validation))) == len(rows) + 10_000
    assert sum(map(len, rows)) == pytest.approx(2_000_000, rel=0.01)


def test_a_text_in_a_mixture_lends_its_reference_and_keeps_its_validation_rows_apart(text):
    alone = open_corpus(f"text:{text},min_length=20,max_length=20,vocab_size=90")
    mixed = open_corpus(f"echo+text:{text},min_length=20,max_length=20,vocab_size=90", tokens=100_000)
    assert mixed.reference.digest == alone.reference.digest and mixed.vocab_size == 90
    for split in ("train", "validation"):
        own = {tuple(row) for block in alone.blocks(split) for row in block.to_lists()}
        found = {tuple(row) for block in mixed.blocks(split) for row in block.to_lists() if 2 not in row}
        assert found <= own and len(found) >= len(own) - 3


def test_a_name_may_be_longer_than_a_files_and_a_path_may_hold_its_marks():
    run("build copy --tokens 500 --out a+b,c")
    run(f"build {'+'.join(['a+b,c,weight=2', *['uniform,min_length=100,max_length=124'] * 9])} --tokens 500 --out out")
    assert "18.2% from copy:W16" in Path("out/README.md").read_text()


def test_a_fresh_run_never_reaches_a_second_epoch(text):
    run("pretrain --language echo+copy --fresh --steps 3 --out out")
    assert 0.3 < read("out")["corpus"]["epochs"] <= 1
    assert "are fixed" in fails(f"pretrain --language text:{text} --fresh")
