"""Mixtures of corpora: the share of each part, the shared reference, and names."""

from pathlib import Path
from statistics import fmean

import pytest
from support.commands import fails, read, run

from prelingual.datasets_scripts.corpora.opening import open_corpus
from prelingual.datasets_scripts.rows import Rows


def test_a_mixture_takes_rows_from_its_parts_by_weight_without_repeating_any():
    corpus = open_corpus("echo,weight=3,min_length=41 + copy,min_length=30,max_length=40", tokens=2_000_000)
    rows = Rows.join(corpus.blocks("train")).to_lists()
    assert (
        fmean(2 in row for row in rows) == pytest.approx(0.75, abs=0.005)
        and 0.5 < fmean(2 in row for row in rows[:99]) < 0.9
    )
    validation = Rows.join(corpus.blocks("validation")).to_lists()
    assert len(set(map(tuple, rows + validation))) == len(rows) + 10_000
    assert sum(map(len, rows)) == pytest.approx(2_000_000, rel=0.01)


def test_a_mixture_uses_its_texts_reference_and_keeps_the_texts_splits_apart(text):
    alone = open_corpus(f"text:{text},min_length=20,max_length=20,vocab_size=90")
    mixed = open_corpus(f"echo+text:{text},min_length=20,max_length=20,vocab_size=90", tokens=100_000)
    assert mixed.reference.digest == alone.reference.digest and mixed.vocab_size == 90
    for split in ("train", "validation"):
        own = {tuple(row) for block in alone.blocks(split) for row in block.to_lists()}
        found = {tuple(row) for block in mixed.blocks(split) for row in block.to_lists() if 2 not in row}
        assert found <= own and len(found) >= len(own) - 3


def test_a_mixture_may_have_a_very_long_name_and_paths_that_contain_plus_and_comma():
    run("build copy --tokens 500 --out a+b,c")
    run(f"build {'+'.join(['a+b,c,weight=2', *['uniform,min_length=100,max_length=124'] * 9])} --tokens 500 --out out")
    assert "18.2% from copy:W16" in Path("out/README.md").read_text()


def test_a_fresh_run_never_reaches_a_second_epoch(text):
    run("pretrain --language echo+copy --fresh --steps 3 --layers 1 --width 16 --out out")
    assert 0.3 < read("out")["corpus"]["epochs"] <= 1
    assert "are fixed" in fails(f"pretrain --language text:{text} --fresh")
