"""The user's own task, in files as people save them."""

import csv
import io
import json
from pathlib import Path

import numpy as np
import pytest
from support.commands import fails, read, run
from support.data import pairs, task_of

from prelingual.datasets_scripts.tasks.base import class_names
from prelingual.errors import InputError

TRICKY = ["NA", "null", 'He said "no"; twice, then', '"Quoted"', "two\nlines\tand a tab", "=1+1", "1984"]
ROWS = [(text, "Good" if n % 2 else "bad") for n, text in enumerate([*TRICKY, *(a + b for a, b, _ in pairs(33, 0))])]


def separated(separator, header=("text", "label"), rows=ROWS):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([header, *rows])
    return text.getvalue()


def load(content, name="rows.csv", **flags):
    """The task, and all its rows in the file's order, with labels by name."""
    Path(name).write_bytes(content.encode())
    task = task_of("custom", name, **flags)
    found = {}
    for examples in map(task.load, task.rows):
        for index, texts, label in zip(examples.indices, examples.texts, examples.labels, strict=True):
            found[index] = (
                *texts,
                None if np.isnan(label) else class_names(task)[int(label)] if class_names(task) else label,
            )
    return task, [found[index] for index in range(len(found))]


OBJECTS = [{"id": n, "text": text, "label": label} for n, (text, label) in enumerate(ROWS)]
FORMS = {
    "commas.csv": separated(","),
    "semicolons.csv": "\ufeffsep=;\r\n" + separated(";"),
    "tabs.tsv": separated("\t"),
    "title.csv": "My reviews,\n,\n" + separated(",", (" Review ", "SENTIMENT")) + ",\n\n",
    "reordered.csv": separated(",", ("label", "", "text"), [(label, "x", text) for text, label in ROWS]),
    "cases.csv": separated(",").replace("Good", " GOOD. ", 2).replace("bad", "\uff42ad", 2),
    "lines.jsonl": "".join(json.dumps(row) + "\n\n" for row in OBJECTS).replace('"1984"', "1984"),
    "list.json": json.dumps(OBJECTS, indent=2),
}


@pytest.mark.parametrize("name", FORMS)
def test_each_file_format_gives_the_same_rows(name):
    task, rows = load(FORMS[name], name)
    assert rows == ROWS and class_names(task) == ("bad", "Good") and task.rows == {"train": 36, "validation": 4}


@pytest.mark.parametrize(
    ("labels", "flags", "classes", "read_as"),
    [
        (["10", "9.0", "-1"], {}, ("-1", "9", "10"), ["10", "9", "-1"]),
        (["2,5", "1,234", "3"], {}, (), [2.5, 1.234, 3]),
        (["1", "2", "3"], {"problem": "regression"}, (), [1, 2, 3]),
        (["NA", "null", "1"], {"problem": "classification"}, ("NA", "null", "1"), ["NA", "null", "1"]),
    ],
)
def test_labels_decide_the_problem(labels, flags, classes, read_as):
    task, rows = load(separated(";", rows=[(f"row {n}", labels[n % 3]) for n in range(30)]), **flags)
    assert class_names(task) == classes and [label for _, label in rows[:3]] == read_as


def with_labels(*labels):
    return separated(";", rows=[(f"row {n}", label) for n, label in enumerate(labels)])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (with_labels(0.5, 1.5, "NA"), "line 4: the label 'NA' is unlike the others"),
        (with_labels("1,234", "2,500"), "line 2: the comma in '1,234' may mark thousands"),
        (with_labels("5%", "7%"), "line 2: write the label '5%' as a plain number"),
        (with_labels(*range(30)), "30 different whole numbers. Pass --problem"),
        (with_labels(*(f"note {n}" for n in range(30))), "most labels occur once"),
        (with_labels("a", "A"), "needs two classes"),
        (with_labels("a", "b") + "x;y;a\n", "line 4: the row has 3 cells"),
        ("text;label\n;a\n;b\n", "line 2: a text is empty, as in every other row"),
        (separated(",", ("body", "label")), "no column 'text' or the like. Name it with --text-columns"),
        ("text,score,rating\na,1,2\n", "both 'score' and 'rating'. Choose with --label-column"),
    ],
)
def test_an_ambiguous_or_wrong_file_gets_an_error_that_says_why(content, message):
    with pytest.raises(InputError, match=message):
        load(content)


def test_flags_name_other_columns_and_a_repeated_text_stays_on_one_side():
    rows = [(a, b, score) for a, b, score in pairs(30, 0)] * 3
    task, found = load(separated(",", ("q", "a", "y"), rows), text_columns=("q", "a"), label_column="y")
    assert found == rows and task.metrics[0] == "spearmanr"
    assert not set(task.load("train").texts) & set(task.load("validation").texts)


def test_a_mistyped_path_is_not_looked_for_on_the_hub():
    Path("data").mkdir()
    with pytest.raises(InputError, match="--data data/reviews does not exist"):
        task_of("custom", "data/reviews")


def test_fine_tuning_keeps_names_and_predicts_the_unlabelled_rows(pretrained):
    rows = [(text, label.replace("Good", "=Good")) for text, label in ROWS]
    Path("rows.csv").write_text(separated(",", rows=[*rows, ("A new dog.", ""), ("A new cat.", "")]))
    run("finetune --task custom --data rows.csv --steps 3 --out tuned --model", pretrained)
    result = read("tuned")
    assert read("tuned", "config.json")["id2label"] == {"0": "=Good", "1": "bad"}
    assert result["metrics"]["unlabelled"] == {"n": 2} and result["metrics"]["validation"]["n"] == 4
    assert {split: encoding["rows"] for split, encoding in result["encoding"].items()} == {
        "train": 36,
        "validation": 4,
        "unlabelled": 2,
    }
    _, *unlabelled = csv.reader(Path("tuned/predictions-unlabelled.csv").read_text().splitlines())
    assert [row[:2] for row in unlabelled] == [["40", ""], ["41", ""]] and unlabelled[0][2] in ("'=Good", "bad")

    run("evaluate --task custom --data rows.csv --model tuned --out scored")
    assert read("scored")["metrics"]["validation"]["n"] == 40 and read("scored")["encoding"]["validation"]["rows"] == 42
    Path("new.csv").write_text("text,label\nA dog.,ugly\n")
    assert "line 2: the label 'ugly'" in fails("evaluate --task custom --data new.csv --model tuned --out x")
