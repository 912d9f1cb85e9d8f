"""Finding copies, mirrored pairs and phrases, and keeping them on one side of a split."""

import random
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from support.commands import fails
from support.data import task_of
from support.sequences import write_rows

from prelingual.datasets_scripts.tasks.examples import Examples, Holdout, random_holdout
from prelingual.datasets_scripts.tasks.relatives import find_relatives, keep_relatives_together, overlap


def examples(texts):
    return Examples([(text,) if isinstance(text, str) else text for text in texts], np.zeros(len(texts)))


def inside(inner, outer):
    return inner != outer and f" {inner} " in f" {outer} "


def most_of(inner, outer):
    return inside(inner, outer) and 2 * len(inner.split()) > len(outer.split())


def random_texts(rng):
    """Sentences over few words, so that chance matches are common, with some phrases and copies."""
    words = "abcdefghijklmnopqrst"[: rng.randint(6, 20)]
    texts = []
    for _ in range(60):
        sentence = rng.choices(words, k=rng.randint(4, 9))
        spans = [sorted(rng.sample(range(len(sentence) + 1), 2)) for _ in range(rng.randrange(3))]
        texts += [" ".join(sentence[start:stop]) for start, stop in [(0, None), *spans]]
    return rng.sample(texts, len(texts))


@pytest.mark.parametrize("seed", range(20))
def test_relatives_overlap_and_splits_agree_with_comparing_every_two_rows(seed):
    texts = random_texts(random.Random(seed))
    rows, found = examples(texts), find_relatives([examples(texts)], phrases=True)
    assert found.first_copy.tolist() == [texts.index(text) for text in texts]
    expected = {(texts.index(a), texts.index(b)) for a, b in product(texts, texts) if inside(a, b)}
    assert set(zip(found.inner.tolist(), found.outer.tolist(), strict=True)) == expected

    train, dev = texts[:80], texts[80:]
    wholes = [text for text in train if not any(inside(text, other) for other in train)]
    related = [
        text in train or any(inside(text, other) for other in train) or any(most_of(whole, text) for whole in wholes)
        for text in dev
    ]
    assert overlap(examples(train), {"dev": examples(dev)}, phrases=True) == {"dev": np.mean(related)}

    initial = random_holdout(rows, 0.2)
    held = keep_relatives_together(rows, initial, 0.2, phrases=True)
    assert held.mean() == pytest.approx(0.2, abs=0.06)
    for (a, a_held), (b, b_held) in product(zip(texts, held, strict=True), repeat=2):
        assert not (a_held and not b_held and (a == b or inside(a, b)))
    for text, is_held in zip(texts, held, strict=True):  # a phrase trains only if a row around it does
        around = [held[index] for index, other in enumerate(texts) if inside(text, other)]
        assert not around or is_held == all(around)
    # An initial choice that separates no relatives is kept, whatever its ranks and size.
    assert np.array_equal(keep_relatives_together(rows, Holdout(-initial.ranks, held), 0.4, phrases=True), held)


@pytest.mark.parametrize(
    ("trained", "scored", "related"),
    [
        ("A film.", "a film", True),
        ("\uff23afe\u0301,  open", "café , OPEN", True),
        ("goodness me", "good", False),
        ("ಕನ್ನಡ ಭಾಷೆ", "ಕನ", False),
        ("这部电影很好看", "电影", True),
        (("a b", "c"), ("C", "a  b"), True),
        (("a b", "c"), ("a", "b c"), False),
        (("a b", "c"), ("a b", "d"), False),
    ],
)
def test_what_counts_as_a_relative(trained, scored, related):
    assert overlap(examples([trained]), {"dev": examples([scored])}, isinstance(trained, str)) == {"dev": related}


def test_sentences_that_share_most_of_their_words_through_a_phrase_stay_together():
    rows = examples([f"{n} is a long phrase{end}" for n in range(50) for end in ("", " here", " too")])
    held = keep_relatives_together(rows, random_holdout(rows, 0.2), 0.2, phrases=True).reshape(50, 3)
    assert (held == held[:, :1]).all() and held.sum() == 30


def test_a_family_larger_than_the_share_is_never_held_out():
    rows = examples(["the same"] * 60 + [f"row {n}" for n in range(40)])
    held = keep_relatives_together(rows, Holdout(np.arange(100), np.arange(100) < 10), 0.1, phrases=True)
    assert np.flatnonzero(held).tolist() == list(range(60, 70))


def test_long_repetitive_rows_are_searched_in_one_pass_for_each_length():
    found = find_relatives([examples(["a " * 200_000, "a " * 100_000, "a b"])], phrases=True)
    assert (found.inner.tolist(), found.outer.tolist()) == ([1], [0])


def test_too_few_families_give_one_error():
    Path("rows.csv").write_text("text,label\n" + "".join(f"{'word ' * n},{n % 2}\n" for n in range(1, 50)))
    error = fails("baselines --task custom --data rows.csv --out out")
    assert "copies, mirrors or phrases of each other" in error and error.count("\n") == 1


@pytest.mark.parametrize("copies", [1, 3])
def test_a_task_counts_the_rows_that_it_moved(copies):
    rng = random.Random(0)
    rows = [("".join(rng.choices("ACDEFGHIK", k=20)), 0) for _ in range(100)] * copies
    task = task_of("remote-homology", write_rows(Path(), "remote-homology", "train", rows))
    train, validation = task.load("train"), task.load("validation")
    assert not set(train.indices % 100) & set(validation.indices % 100)
    drawn = np.flatnonzero(random_holdout(examples(rows), 0.1).held)
    assert task.moved_rows == len(set(drawn) ^ set(validation.indices)) and bool(task.moved_rows) == (copies > 1)


def test_a_trial_on_a_table_holds_out_its_share_of_what_validation_left():
    lines = [f"{a}{n},{b}{n},{n % 2}\n" for n in range(500) for a, b in ("xy", "yx")]
    Path("rows.csv").write_text("sentence1,sentence2,label\n" + "".join(lines))
    train, held = task_of("custom", "rows.csv").holdout_split(None, 0.1)
    assert (len(train), len(held)) == (810, 90) and not set(train.indices // 2) & set(held.indices // 2)


def test_splits_without_relatives_are_those_that_stored_runs_used():
    Path("rows.csv").write_text("text,label\n" + "".join(f"row {n},{n % 2}\n" for n in range(200)))
    table = task_of("custom", "rows.csv")
    splits = [*task_of("overlap").holdout_split(1000, 0.1), table.load("validation"), *table.holdout_split(None, 0.1)]
    assert [split.describe()["digest"] for split in splits] == [
        "51412c353380d336",
        "7bda10a2f81ee769",
        "c4727e6d26a371cf",
        "721d6c931b95a0c4",
        "5c79d0cb5013755b",
    ]


def test_no_held_out_row_of_sst2_lies_inside_a_training_row(real_data):
    task = task_of("sst2", real_data)
    train, held = task.holdout_split(None, 0.1)
    assert len(held) == pytest.approx(6735, rel=0.02)
    trained = "\n".join(f" {text} " for text in train.all_texts())
    assert not any(f" {text} " in trained for text in held.at_most(100).all_texts())
    assert overlap(task.load("train"), {"dev": task.load("validation")}, phrases=True) == {"dev": 2 / 872}
