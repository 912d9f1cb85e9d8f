"""GLUE's own files, and the challenge sets."""

from pathlib import Path

import datasets
import numpy as np
import pytest
from support.data import task_of, write_glue

from prelingual.errors import InputError

ROWS = {
    "stsb": [5749, 1500],
    "mrpc": [3668, 408],
    "sst2": [67349, 872],
    "qnli": [9999, 5463],
    "mnli": [9999, 9815, 1000],
    "qqp": [31862, 1000],
    "rte": [2490, 277],
    "cola": [8551, 1043],
}
# For each task: its texts' columns on the Hub, and in GLUE's files the columns of the texts and of the label.
LAYOUTS = {
    "mrpc": (["sentence1", "sentence2"], [3, 4, 0]),
    "sst2": (["sentence"], [0, 1]),
    "qnli": (["question", "sentence"], [1, 2, 3]),
    "mnli": (["premise", "hypothesis"], [1, 2, 3]),
    "qqp": (["question1", "question2"], [1, 2, 3]),
    "rte": (["sentence1", "sentence2"], [1, 2, 3]),
    "cola": (["sentence"], [3, 1]),
    "stsb": (["sentence1", "sentence2"], [7, 8, 9]),
}
HUB_IDS = {"entailment": 0, "not_entailment": 1, "neutral": 1, "contradiction": 2}


@pytest.mark.parametrize("name", ROWS)
def test_real_files_are_whole_and_equal_rows_shaped_as_on_the_hub(name, real_data):
    task, (columns, positions) = task_of(name, real_data), LAYOUTS[name]
    splits = {split: task.load(split) for split in ("train", *task.scored)}
    assert [len(examples) for examples in splits.values()] == ROWS[name]
    for split, examples in splits.items():
        file = real_data / "glue" / task.folder / f"{split.replace('validation', 'dev')}.tsv"
        lines = file.read_text(encoding="utf-8").rstrip("\n").split("\n")[name != "cola" :]
        *texts, labels = zip(*([line.split("\t")[position] for position in positions] for line in lines), strict=True)
        labels = np.float32(labels) if name == "stsb" else [int(HUB_IDS.get(label, label)) for label in labels]
        table = {**dict(zip(columns, texts, strict=True)), "label": labels, "idx": range(len(lines))}
        datasets.Dataset.from_dict(table).to_parquet(f"{split}-00000-of-00001.parquet")
        assert task_of(name, ".").load(split).describe() == examples.describe()


@pytest.mark.parametrize(("name", "split"), [("mnli", "validation_matched"), ("qqp", "validation")])
def test_files_with_all_of_glues_columns_are_read(name, split, real_data):
    file = real_data / "glue" / name.upper() / "full_layout_sample.tsv"
    header, *rows = (line.split("\t") for line in file.read_text(encoding="utf-8").splitlines())
    first = header.index("sentence1" if name == "mnli" else "question1")
    examples = task_of(name, file).load(split)
    assert examples.texts == [(row[first].strip(), row[first + 1].strip()) for row in rows]
    assert examples.labels.tolist() == [int(HUB_IDS.get(row[-1], row[-1])) for row in rows]


def test_classes_numbered_in_another_order_are_read_by_name():
    rows = datasets.Dataset.from_dict({"premise": ["a", "b"], "hypothesis": ["c", "d"], "label": [0, 2]})
    names = datasets.ClassLabel(names=["contradiction", "neutral", "entailment"])
    rows.cast_column("label", names).to_parquet("train.parquet")
    assert task_of("mnli", ".").load("train").labels.tolist() == [2, 0]


@pytest.mark.parametrize("content", ['x\t1\t\t"Go.\nx\t0\t*\tNA\n', 'sentence,label\n"""Go.",1\nNA,Unacceptable\n'])
def test_cola_is_read_with_and_without_a_header(content):
    Path("dev.tsv").write_text(content)
    examples = task_of("cola", ".").load("validation")
    assert (examples.texts, examples.labels.tolist()) == ([('"Go.',), ("NA",)], [1, 0])


def test_an_unknown_class_is_named_with_its_line():
    Path("dev.tsv").write_text("sentence1\tsentence2\tlabel\na\tb\tentailment\nc\td\tentails\n")
    with pytest.raises(InputError, match=r"dev\.tsv, line 3: the label 'entails'.*Did you mean 'entailment'"):
        task_of("rte", ".").load("validation")


def test_paws_literals_become_text(real_data):
    Path("dev_and_test.tsv").write_text("id\tsentence1\tsentence2\tlabel\n1\tb'caf\\xc3\\xa9'\tb\"I 'm\"\t1\n")
    assert task_of("paws-qqp", ".").load("validation").texts == [("café", "I 'm")]
    real = task_of("paws-qqp", real_data).load("validation")
    assert len(real) == 677 and not any(text.startswith(("b'", 'b"')) for text in real.all_texts())


def test_qnli_adv_pairs_each_question_with_itself():
    data = write_glue(Path("data"), "qnli")
    plain, hard = (task_of(name, data).load("validation") for name in ("qnli", "qnli-adv"))
    assert hard.texts == [(question, question) for question, _ in plain.texts] and set(hard.labels) == {1}
