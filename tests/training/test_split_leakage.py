"""Near-duplicate rows must not leak labels across the splits that prelingual makes.

The labels here are random for each family of near-duplicates, so a score above chance is a leak.
"""

import csv
import random
from pathlib import Path

import numpy as np
import pytest
from support.commands import read, run
from support.sequences import write_rows

CHANCE = pytest.approx(0.5, abs=0.2)  # about three standard errors, for the 50 families of a tenth


def families(kind, count=500):
    """Each family has made-up words of its own, and a label drawn at random."""
    rng = random.Random(0)
    for _ in range(count):
        words = ["".join(rng.choices("abcdefghijklmnop", k=6)) for _ in range(6)]
        text, label = " ".join(words), rng.randrange(2)
        first, second = " ".join(words[:5]), " ".join(words[1:])
        rows = {
            "copies": [(f"{text}.",), (f"{text.upper()} .",), (f"{text.replace(' ', '  ')}\uff0e",)],
            "mirrors": [(first, second), (second, first)],
            "phrases": [(f"{text}.",), (first,), (second,), (" ".join(words[1:5]).title(),), (words[2],)],
        }[kind]
        yield from ((*row, label) for row in rows)


def write_table(path, rows, delimiter=","):
    rows = list(rows)
    Path(path).parent.mkdir(exist_ok=True)
    with Path(path).open("w", newline="", encoding="utf-8") as file:
        header = ["sentence"] if len(rows[0]) == 2 else ["sentence1", "sentence2"]
        csv.writer(file, delimiter=delimiter).writerows([[*header, "label"], *rows])


@pytest.mark.parametrize("kind", ["copies", "mirrors", "phrases"])
def test_a_bag_of_words_scores_at_chance_on_the_validation_rows_of_a_table(kind):
    rows = list(families(kind))
    write_table("rows.csv", rows)
    run("baselines --task custom --data rows.csv --out out")
    scores = read("out")["baselines"]["bag-of-words"]["validation"]
    assert scores["accuracy"] == CHANCE
    assert scores["n"] == pytest.approx(len(rows) / 10, abs=5)


def test_copies_of_a_picture_give_nothing_away():
    rng = np.random.default_rng(0)
    rows = [(rng.integers(256, size=(32, 32, 3)), int(rng.integers(2))) for _ in range(300)]
    write_rows(Path(), "cifar10", "train", rows * 3)
    write_rows(Path(), "cifar10", "test", rows[:5])
    run("baselines --task cifar10 --data . --out out")
    scores = read("out")["baselines"]["linear-pixels"]
    assert scores["test"]["accuracy"] == 1  # the model does remember a picture
    assert scores["validation"]["accuracy"] < 0.75 and scores["validation"]["n"] == 90


@pytest.mark.parametrize("sample", ["", "--train-rows 600"])
def test_a_fine_tuned_model_scores_at_chance_on_held_out_phrases(sample):
    rng = random.Random(0)
    rows = []
    for family in range(150):
        a, b, c, d = (chr(0x4E00 + 4 * family + offset) for offset in range(4))  # one token each
        label = rng.randrange(2)
        rows += [(" ".join(words), label) for words in (a + b + c + d, a + b + c, b + c + d, a + b, b + c, c + d)]
    write_table("data/train.tsv", rows, "\t")
    run("pretrain --language uniform,vocab_size=1500,min_length=8,max_length=8 --tokens 2000 --steps 0 --out start")
    run("finetune --task sst2 --data data --model start --holdout 0.3 --steps 120 --lr 1e-3 --out out", sample)
    assert read("out")["metrics"]["holdout"]["accuracy"] == CHANCE
    assert read("out")["overlap"] == {"holdout": 0}


def test_overlap_of_the_users_own_splits_is_stored_printed_and_on_the_card(pretrained):
    train = [("A dog runs in the park.", 1), ("It is goodness itself", 0), ("two cats sleep", 1), ("the", 0)]
    related = [("a  DOG runs in the park .", 1), ("the park", 0), ("Two cats sleep here", 1)]
    write_table("data/train.csv", train)
    write_table("data/dev.csv", [*related, ("good", 0), ("the end", 1)])
    write_table("data/test.csv", [("something new", 0), ("the park", "")])
    for command, out in [("baselines", "shortcuts"), (f"finetune --steps 1 --model {pretrained}", "tuned")]:
        printed = run(command, "--task custom --data data --out", out)
        assert read(out)["overlap"] == {"validation": 0.6, "test": 0}
        assert "60.0% of the validation rows have a relative" in printed and "of the test rows" not in printed
    assert "60.0% of the validation rows have a relative" in Path("tuned/README.md").read_text()


def test_finetune_and_baselines_use_the_same_rows(pretrained):
    write_table("rows.csv", families("phrases", 40))
    run("baselines --task custom --data rows.csv --train-rows 99 --out shortcuts")
    run("finetune --task custom --data rows.csv --train-rows 99 --steps 0 --out tuned --model", pretrained)
    assert read("shortcuts", "run.json")["recipe"]["task"] == read("tuned", "run.json")["recipe"]["task"]
