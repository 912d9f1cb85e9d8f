"""ListOps, CIFAR-10 and remote homology: their rows, and the errors for bad rows."""

import random
from collections import Counter
from pathlib import Path

import datasets
import numpy as np
import pytest
from support.commands import fails, run
from support.data import task_of
from support.sequences import OPERATORS, rows_of, value_of, write_rows, write_sequences

from prelingual.datasets_scripts.tasks.listops import ALPHABET, draw_distinct
from prelingual.errors import InputError


def spelled(rows):
    return [[ALPHABET[number] for number in row] for row in rows.to_lists()]


@pytest.mark.parametrize(("config", "above", "below"), [("short", 8, 32), ("medium", 200, 500), ("long", 500, 2000)])
def test_an_independent_evaluator_gets_the_generated_labels(config, above, below):
    test = task_of(f"listops:{config},seed=3").load("test")
    assert [value_of(words) for words in spelled(test.sequences)] == test.labels.tolist()
    assert above < test.sequences.lengths.min() and test.sequences.lengths.max() < below


def test_generated_splits_share_no_row_even_where_rows_are_short():
    task = task_of("listops:short")
    rows = [tuple(row) for split in task.rows for row in task.load(split).sequences.to_lists()]
    assert len(set(rows)) == len(rows) == 100_000


def test_expressions_are_distributed_as_by_long_range_arenas_recursion():
    rng = random.Random(0)

    def tree(depth):
        if depth == 10 or rng.random() > 0.25:
            return [str(rng.randrange(10))]
        return [
            rng.choice(list(OPERATORS)),
            *(word for _ in range(rng.randint(2, 10)) for word in tree(depth + 1)),
            "]",
        ]

    plain = [words for words in (tree(1) for _ in range(20_000)) if 20 < len(words) < 200]
    ours = spelled(draw_distinct(20_000, 20, 200, 0))
    for statistic in (len, lambda words: words.count("]"), value_of):
        theirs = np.array([statistic(words) for words in plain])
        assert abs(np.mean([statistic(words) for words in ours]) - theirs.mean()) < 4 * theirs.std() / len(plain) ** 0.5


def test_built_listops_loads_with_datasets_and_reads_back_as_the_same_rows():
    run("build listops:short --out data")
    row = datasets.load_dataset("data", "short")["test"][0]
    assert value_of(row["expression"].split()) == row["label"]
    assert task_of("listops:short", "data").load("test").describe() == task_of("listops:short").load("test").describe()


def test_the_published_rows_have_the_labels_that_the_evaluator_gives(real_data):
    test = task_of("listops", real_data).load("test")
    assert len(test) == 5000 and [value_of(words) for words in spelled(test.sequences)] == test.labels.tolist()


def test_the_real_pictures_and_proteins_load_whole(real_data):
    pictures, proteins = task_of("cifar10", real_data), task_of("remote-homology", real_data)
    assert [len(pictures.load(split)) for split in pictures.rows] == [9000, 1000, 860]
    assert [len(proteins.load(split)) for split in proteins.rows] == [12_312, 736, 718]


def test_pictures_sorted_by_class_leave_no_class_out_of_training():
    pictures = np.random.default_rng(0).integers(256, size=(1000, 32, 32, 3))
    write_rows(Path(), "cifar10", "train", [(picture, index // 100) for index, picture in enumerate(pictures)])
    assert Counter(task_of("cifar10", ".").load("validation").labels.tolist()) == dict.fromkeys(range(10), 10)


@pytest.mark.parametrize(
    ("task", "row", "message"),
    [
        ("listops", ("[MAX 1 2", 2), "never closed"),
        ("listops", ("[MAX 1 2 ] ]", 2), "closes nothing"),
        ("listops", ("[MAX 1 [MIN ] ]", 1), "no argument"),
        ("listops", ("[MAX 1 2 ] 3", 2), "goes on after its end"),
        ("listops", ("[MAX 1 12 ]", 1), "'12' is not one of the symbols"),
        ("listops", ("[MAX 1 2 ]", 1), "has the value 2, but its label is 1"),
        ("listops", ("[MAX 1 2 ]", 10), "10"),
        ("listops", ("[MAX 1 " * 101 + "] " * 101, 1), "more than 100 deep"),
        ("remote-homology", ("MKJA", 3), "'J' is not one of the symbols"),
        ("remote-homology", ("MKA", 1195), "1195"),
        ("remote-homology", ("A" * 16_001, 3), "the limit is 16,000"),
        ("cifar10", (np.zeros((28, 30, 3)), 3), "30 × 28, not 32 × 32"),
        ("cifar10", ({"bytes": b"no picture", "path": None}, 3), "not a complete 32 × 32 PNG"),
        ("cifar10", (np.zeros((32, 32, 3)), 10), "10"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_row_is_named_before_anything_is_written(task, row, message, checkpoint):
    write_rows(write_sequences(Path("data")), task, "test", [*rows_of(task, "test")[:2], row])
    error = fails(f"finetune --task {task} --data data --out out --model", checkpoint("t5"))
    assert message in error and ("row 3" if task == "cifar10" else "line 4") in error and "test." in error
    assert error.count("\n") == 1 and not Path("out").exists()


def test_the_deepest_nesting_that_is_allowed_is_read():
    write_rows(Path(), "listops", "test", [("[SM 1 " * 100 + "] " * 100, 0)])
    assert task_of("listops", ".").load("test").labels.tolist() == [0]
    with pytest.raises(InputError, match="No train file"):
        task_of("listops", ".").load("train")
