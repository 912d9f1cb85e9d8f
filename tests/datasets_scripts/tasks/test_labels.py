"""Labels mean what the user meant, and no row or file is skipped in silence."""

import json
from pathlib import Path

import numpy as np
import pytest
from support.commands import read, run
from support.data import task_of

from prelingual.datasets_scripts.config import TaskConfig
from prelingual.datasets_scripts.tasks import open_task
from prelingual.datasets_scripts.tasks.base import class_names
from prelingual.errors import InputError
from prelingual.evaluation.metrics import measure
from prelingual.evaluation.predictions import read_predictions, write_predictions


def write(name, labels, header="text;label"):
    path = Path("data", name)
    path.parent.mkdir(exist_ok=True, parents=True)
    texts = header.count(";")
    rows = [f"{f'{path.stem} row {number};' * texts}{label}" for number, label in enumerate(labels)]
    path.write_text("\n".join([header, *rows]), encoding="utf-8")
    return path


def labels_of(task, split):
    examples = task.load(split)
    names = (*class_names(task), *examples.unseen_classes)
    return [None if np.isnan(label) else names[int(label)] if names else label for label in examples.labels]


def custom(train, dev=None, **flags):
    write("train.csv", train)
    write("dev.csv", dev or train)
    return task_of("custom", "data", **flags)


@pytest.mark.parametrize(
    ("labels", "flags", "expected"),
    [
        (["yes", "no", "-"], {}, ["yes", "no", None]),
        (["yes", "no", "-1"], {}, ["yes", "no", None]),
        ([0, 1, 2, "-1.0"], {}, ["0", "1", "2", None]),
        ([1, 2, -1], {}, ["1", "2", None]),
        ([0.5, 2, 4, -1, "-"], {}, [0.5, 2, 4, None, None]),
        ([-1, 0, 1], {}, ["-1", "0", "1"]),
        ([-1, 1, "-"], {}, ["-1", "1", None]),
        ([-2, -1, 0, 1, 2], {}, ["-2", "-1", "0", "1", "2"]),
        (["+", "-", "neutral"], {}, ["+", "-", "neutral"]),
        ([-1, 0, 1], {"missing_label": "-1"}, [None, "0", "1"]),
        ([-1, 0, 1, 2], {"missing_label": ""}, ["-1", "0", "1", "2"]),
        (["007", "7", "7.0", "8"], {}, ["007", "7", "7", "8"]),
        (["01", "02", "2"], {}, ["01", "02", "2"]),
        (["01", "02"], {}, ["1", "2"]),
        (["3.2", "3.20", "3.3"], {"problem": "classification"}, ["3.2", "3.20", "3.3"]),
        (["3.2", "3.20", "3.3"], {"problem": "regression"}, [3.2, 3.2, 3.3]),
        (["3.800", "4", "2.125"], {}, [3.8, 4, 2.125]),
        (["12.500", "80", "2.5"], {}, [12.5, 80, 2.5]),
        (["12.500", "80", "1.000.000,5"], {"decimal_mark": "comma"}, [12500, 80, 1000000.5]),
        (["12.500", "80", "1,000"], {"decimal_mark": "point"}, [12.5, 80, 1000]),
    ],
)
def test_labels_are_read_as_they_were_meant(labels, flags, expected):
    task = custom(labels, **flags)
    assert labels_of(task, "validation") == expected
    assert labels_of(task, "train") == [label for label in expected if label is not None]
    scoring = open_task(TaskConfig(task="custom", data=Path("data"), **flags), class_names(task))
    assert labels_of(scoring, "validation") == expected


@pytest.mark.parametrize(
    ("train", "dev", "message"),
    [
        (["3.2", "3.20", "3.3"], None, "line 3: the labels 3.2 and 3.20 may be two codes or one number"),
        (["80", "12.500"], None, "line 3: the point in '12.500' may mark thousands.*--decimal-mark comma for thous"),
        (["500", "1.000", "2.000"], None, "may mark thousands"),
        (["7,5", "1.250"], None, "may mark thousands"),
        (["no", "yes"], [1, 0], "The labels are numbered.*0 is no, 1 is yes"),
        (["no", "yes"], ["cat", "dog"], "line 2: the label 'cat' is not one of the classes"),
        ([0, 1], [0, "NA"], "line 3: the label 'NA' is not one of the classes"),
    ],
)
def test_doubtful_labels_are_refused_with_the_reason(train, dev, message):
    with pytest.raises(InputError, match=message):
        custom(train, dev)


def test_a_model_without_class_names_takes_numbered_labels():
    task = open_task(TaskConfig(task="custom", data=write("dev.csv", [1, 0])), ["LABEL_0", "LABEL_1"])
    assert task.load("validation").labels.tolist() == [1, 0]


@pytest.mark.parametrize("train", [[0, 1], [-1, 0, 1], [0.5, 1.5], [-0.5, 1.5], ["no", "yes"]])
def test_hidden_test_labels_are_no_labels(train):
    write("test.csv", [-1] * 3)
    assert labels_of(custom(train), "test") == [None] * 3


@pytest.mark.parametrize("labels", [["neutral", "-", "entailment"], [1, -1, 0]])
def test_a_built_in_task_neither_trains_on_nor_scores_rows_without_a_gold_label(labels, capsys):
    for name in ("train.csv", "dev_matched.csv"):
        write(name, labels, "sentence1;sentence2;gold_label")
    task = task_of("mnli", "data")
    assert labels_of(task, "train") == ["neutral", "entailment"] and task.load("train").indices.tolist() == [0, 2]
    assert labels_of(task, "validation_matched") == ["neutral", None, "entailment"]
    assert capsys.readouterr().err.count("train.csv, line 3") == 1


@pytest.mark.parametrize("name", ["custom", "sst2"])
def test_an_empty_text_is_reported_and_the_other_rows_keep_their_indices(name, capsys):
    write("train.csv", [0, 1], "sentence;label")
    Path("data/dev.csv").write_text("sentence;label\nfine;1\n ;7\npoor;0\n")
    dev = task_of(name, "data").load("validation")
    assert (dev.texts, dev.labels.tolist(), dev.indices.tolist()) == ([("fine",), ("poor",)], [1, 0], [0, 2])
    assert "dev.csv, line 3: a text is empty" in capsys.readouterr().err


@pytest.mark.parametrize("dev", [["no", "yes", "=maybe", "no"], ["0", "2", "1", "0"]])
def test_a_class_that_only_the_dev_set_has_counts_as_wrong(dev, capsys):
    task = custom(dev[:2], dev)
    assert class_names(task) == tuple(dev[:2]) and labels_of(task, "validation") == dev
    assert "line 4: the model was not trained on the class" in capsys.readouterr().err
    write_predictions(Path("out.csv"), task, task.load("validation"), np.array([0, 1, 1, 0]))
    assert measure("accuracy", *read_predictions(Path("out.csv"), class_names(task))) == 0.75


@pytest.mark.parametrize("name", ["eval.csv", "Dev_Set.tsv", "dev.txt", "held-out.csv"])
def test_a_dev_file_with_a_less_usual_name_is_scored_and_other_files_are_named(name, capsys):
    for file in ("train.csv", name, "extra.csv", "README.md"):
        write(file, ["no", "yes", "no"])
    assert task_of("custom", "data").load("validation").texts[0] == (f"{Path(name).stem} row 0",)
    assert capsys.readouterr().err == "Not used from data: extra.csv.\n"


@pytest.mark.parametrize("name", ["dev.pkl", "reviews_val.csv", "validation/part.csv"])
def test_training_rows_are_not_scored_in_place_of_what_may_be_a_dev_file(name):
    write("train.csv", ["no", "yes"] * 20)
    write(name, ["no", "yes"])
    with pytest.raises(InputError, match=f"The dev set may be in data/{Path(name).parts[0]}"):
        task_of("custom", "data")


@pytest.mark.slow
def test_every_command_scores_a_class_that_only_the_dev_set_has(pretrained):
    custom(["01", "1", "2"] * 8, ["1", "01", "3", "-", "2"])
    run("finetune --task custom --data data --steps 2 --out tuned --model", pretrained)
    run("evaluate --task custom --data data --model tuned --out scored")
    run("baselines --task custom --data data --out base")
    assert json.loads(Path("tuned/config.json").read_text())["id2label"] == {"0": "01", "1": "1", "2": "2"}
    assert read("scored")["metrics"] == read("tuned")["metrics"]
    scores = {"tuned/": read("tuned")["metrics"], "base/bag-of-words-": read("base")["baselines"]["bag-of-words"]}
    for prefix, metrics in scores.items():
        labels, predictions = read_predictions(Path(f"{prefix}predictions-validation.csv"), ["01", "1", "2"])
        assert labels.tolist() == [1, 0, 3, 2]
        assert measure("accuracy", labels, predictions) == metrics["validation"]["accuracy"]


@pytest.mark.slow
def test_a_study_reports_on_a_class_that_only_the_dev_set_has():
    custom(["no", "yes"] * 12, ["no", "yes", "maybe", "?", "no"])
    Path("study.toml").write_text(
        'preset = "tiny"\ntasks = [{ task = "custom", data = "data", missing_label = "?" }]\n'
        "finetune = { steps = 2, lr = 1e-3 }\n[arms.scratch]\n"
    )
    run("study study.toml --out out")
    [constant] = [read(folder)["baselines"]["constant"] for folder in Path("out/baselines").iterdir()]
    assert (constant["validation"]["accuracy"], constant["validation"]["n"]) == (0.5, 4)
    assert "50.0" in Path("out/report.md").read_text()
