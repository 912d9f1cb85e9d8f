"""--grow-rows gives short rows first, with as many tokens in a step, and never more data than the corpus allows."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from support.commands import SMALL, fails, logged, read, run

from prelingual.datasets_scripts.corpora.opening import open_corpus
from prelingual.datasets_scripts.languages import LANGUAGES
from prelingual.datasets_scripts.rows import Rows
from prelingual.training.engine.sampling import corpus_coverage, corpus_rows
from prelingual.training.recipes.presets import Hyperparameters

TRAINING = Hyperparameters(steps=100, batch_size=24, lr=1e-3, warmup=0, grow_rows=0.8)
SHAPE = {"vocab_size": 500, "min_length": 8, "max_length": 96}


def steps_of(language, training=TRAINING, tokens=500_000, shape=SHAPE):
    rows = corpus_rows(open_corpus(language, tokens=tokens, defaults=shape), training)
    return [rows(step) for step in range(training.steps)]


@pytest.mark.parametrize("shortest", [2, 8, 90])
@pytest.mark.parametrize("language", ["flat-parentheses:L128", "flat-parentheses,control=shuffled", "copy+crossing"])
def test_short_rows_are_whole_rows_and_a_step_keeps_its_tokens(language, shortest):
    steps = steps_of(language, shape={**SHAPE, "min_length": shortest})
    for rows in steps[:80:7]:
        assert all(count % 2 == 0 for row in rows.to_lists() for count in Counter(row).values())
    assert steps[0].lengths.max() == 8 and 26 <= steps[40].lengths.max() <= 30 and steps[79].lengths.max() > 80
    tokens = np.array([len(rows.ids) + 2 * len(rows) for rows in steps]).reshape(5, 20).mean(1)
    assert tokens == pytest.approx(24 * ((shortest + 96) / 2 + 2), rel=0.1)


@pytest.mark.parametrize("language", [name for name, each in LANGUAGES.items() if each.can_grow and name != "bigram"])
def test_every_language_can_be_drawn_shorter(language):
    first, *_, last = steps_of(language, replace(TRAINING, steps=20))
    assert first.lengths.max() <= 9 < last.lengths.max() and len(first) > len(last) == 24


@pytest.mark.parametrize("language", ["eca", "lime", "grammar", "grammar+copy"])
def test_rows_whose_rule_needs_their_whole_length_do_not_grow(language):
    shape = {**SHAPE, "vocab_size": 2000}
    grown, plain = (steps_of(language, replace(TRAINING, steps=5, grow_rows=share), shape=shape) for share in (0.8, 0))
    assert [rows.digest for rows in grown] == [rows.digest for rows in plain]


def test_a_step_is_the_same_whatever_came_before_and_full_rows_are_the_corpus_own():
    corpus = open_corpus("nesting-parentheses", tokens=500_000, defaults=SHAPE)
    walked = steps_of("nesting-parentheses")
    assert [corpus_rows(corpus, TRAINING)(step).digest for step in (70, 33)] == [walked[70].digest, walked[33].digest]
    assert len({rows.digest for rows in walked}) == 100
    assert walked[80].digest == steps_of("nesting-parentheses", replace(TRAINING, grow_rows=0))[80].digest


def test_a_run_that_repeats_its_corpus_sees_the_same_tokens_as_without_growth():
    grown, plain = (steps_of("copy", replace(TRAINING, grow_rows=share), tokens=20_000) for share in (0.8, 0))
    assert all(np.array_equal(one.ids, other.ids) for one, other in zip(grown, plain, strict=True))
    assert grown[0].lengths.max() == 8


def test_pieces_are_as_even_as_possible():
    pieces = Rows.from_lists([range(9), range(3), range(4)]).in_pieces(4)
    assert pieces.to_lists() == [[0, 1, 2], [3, 4, 5], [6, 7, 8], [0, 1, 2], [0, 1, 2, 3]]


def test_coverage_counts_the_tokens_that_were_trained_on():
    steps = steps_of("unigram")
    own, rows = sum(len(rows.ids) for rows in steps), sum(map(len, steps))
    corpus = open_corpus("unigram", tokens=500_000, defaults=SHAPE)
    assert corpus_coverage(corpus, TRAINING, own + 2 * rows)["distinct_tokens"] == own


def test_a_built_dataset_is_cut_and_its_run_says_so():
    run("build copy,vocab_size=200,min_length=8,max_length=32 --tokens 50000 --out built")
    run("pretrain --language built --steps 4 --out cut")
    run("pretrain --language copy,vocab_size=200,min_length=8,max_length=32 --tokens 50000 --steps 4 --out drawn")
    assert [read(each, "run.json")["recipe"]["short_rows"] for each in ("cut", "drawn")] == ["cut", "drawn"]
    assert "pieces of the corpus's rows" in Path("cut/README.md").read_text()


def test_the_flags_work_with_an_older_preset_and_leave_its_identity_alone_at_their_old_values():
    command = f"pretrain {SMALL} --preset tiny --steps 4 --log-every 1"
    run(command, "--out plain")
    run(command, "--optimizer adamw --grow-rows 0 --mask-rate 0.15 --out plain")
    for number, flags in enumerate(["--optimizer muon", "--grow-rows 0.5", "--mask-rate 0.4"]):
        assert "other settings" in fails(command, flags, "--out plain")
        run(command, flags, f"--out {number}")
        assert logged(str(number))[-1]["loss"] != logged("plain")[-1]["loss"]
    assert "add --preset tiny" in fails(f"pretrain {SMALL} --steps 4 --out plain")
    assert "masks no tokens" in fails("pretrain --objective causal --mask-rate 0.2")
