"""Reading a task's table in the formats that people save it in, and the errors for bad files."""

import csv
import io
from pathlib import Path

import numpy as np
import pytest
from support.data import task_of

from prelingual.errors import InputError

HEADER = ("sentence1", "sentence2", "score")
ROWS = [('"Open quote, never closed', "NA", 2.5), ("null; café", 'closed here"', 0.0), ('"Whole"', "x", 5.0)]
GLUE = "".join("\t".join(map(str, row)) + "\n" for row in [HEADER, *ROWS])


def spreadsheet(separator, decimal="."):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows(
        [HEADER, *((a, b, str(s).replace(".", decimal)) for a, b, s in ROWS)]
    )
    return text.getvalue()


def load(content, name="dev.tsv", split="validation"):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return task_of("stsb", Path()).load(split)


FORMS = {
    "glue": GLUE,
    "bom and crlf": "\ufeff" + GLUE.replace("\n", "\r\n"),
    "empty rows": GLUE.replace("\n", "\n\n\t\t\n"),
    "title": "STS-B, as exported\n\n" + GLUE,
    "header spelt otherwise": GLUE.replace("sentence", " Sentence ").replace("score", "LABEL"),
    "tabs from a spreadsheet": spreadsheet("\t"),
    "commas": spreadsheet(","),
    "semicolons and decimal commas": spreadsheet(";", ","),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_file_as_people_save_it_gives_the_same_rows(form):
    examples = load(FORMS[form])
    assert [(*texts, label) for texts, label in zip(examples.texts, examples.labels, strict=True)] == ROWS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (GLUE.replace("2.5", "high"), "line 2: the label 'high' is not a number"),
        (GLUE.replace("5.0", "nan"), "line 4: the label 'nan' is not a number from 0 to 5"),
        (GLUE.replace("5.0", "50"), "from 0 to 5"),
        (GLUE.replace("sentence2", "sentance2"), "no column 'sentence2'. Did you mean 'sentance2'"),
        (GLUE.replace("\tx\t", "\t"), "line 4: the row has 2 cells"),
        (GLUE.replace("\tx\t", "\tx\t1\t"), "line 4: the row has 4 cells"),
        ('sentence1,sentence2,score\n"a,b,1\nc,d,2\n', "line 2: cannot split"),
        (GLUE.encode("utf-16"), "not UTF-8"),
        ("\t".join(HEADER), "has no rows"),
        ("", "is empty"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(content, message):
    with pytest.raises(InputError, match=message):
        load(content)


def test_only_the_test_split_may_lack_labels():
    assert np.isnan(load("sentence1\tsentence2\na\tb\n", "test.tsv", "test").labels).all()
    with pytest.raises(InputError, match="no column 'label' or 'score'"):
        load("sentence1\tsentence2\na\tb\n")
