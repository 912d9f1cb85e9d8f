"""Tables as people save them give the same examples as a clean file, or an error that names the place."""

import csv
import gzip
import io
import json
import random
import tracemalloc
from datetime import datetime
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from openpyxl import Workbook
from support.data import task_of

from prelingual.datasets_scripts.readers import tables
from prelingual.datasets_scripts.readers.tables import Columns, read_table
from prelingual.datasets_scripts.readers.texts import read_texts
from prelingual.errors import InputError

HEADER = ["text", "label"]
ROWS = [[f"Film number {n} was {'dull' if n % 2 else 'fine'}", "neg" if n % 2 else "pos"] for n in range(30)]
WORDS = [
    "film",
    "café",
    "好看",
    "ดี",
    "🙂",
    "a,b",
    "c;d",
    "e|f",
    'say "hi"',
    '"',
    "it's",
    "NA",
    "1,5",
    "x\ty",
    "x\ny",
    "\\",
]


def delimited(rows, separator=",", **dialect):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, **dialect).writerows(rows)
    return text.getvalue()


def spaced(rows):
    return "".join(", ".join('"' + cell.replace('"', '""') + '"' for cell in row) + "\n" for row in rows)


def records(rows):
    return [dict(zip(rows[0], row, strict=True)) for row in rows[1:]]


def json_lines(rows):
    return "".join(json.dumps(record) + "\n" for record in records(rows))


def parquet(rows):
    file = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(records(rows)), file)
    return file.getvalue()


def workbook(hidden=(), **sheets):
    book, file = Workbook(write_only=True), io.BytesIO()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        sheet.sheet_state = "hidden" if title in hidden else "visible"
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


def save(name, content):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return Path(name)


def cells(name, content):
    return [row for _, row in read_table(save(name, content), Columns.named(*HEADER))]


def examples(name, content, **flags):
    task = task_of("custom", save(name, content), **flags)
    splits = [task.load(split) for split in ("train", "validation")]
    return task.classes, [(split.texts, split.labels.tolist()) for split in splits]


FORMS = {
    "commas.csv": delimited,
    "all quoted.csv": lambda rows: delimited(rows, quoting=csv.QUOTE_ALL),
    "semicolons.csv": lambda rows: "\ufeffsep=;\r\n" + delimited(rows, ";"),
    "bars.csv": lambda rows: delimited(rows, "|", lineterminator="\n"),
    "tabs.tsv": lambda rows: delimited(rows, "\t"),
    "spaces.csv": spaced,
    "title.csv": lambda rows: delimited([["Reviews, 2024"], [], *rows, ["", ""]]),
    "joined.csv": lambda rows: delimited(rows[:9]) + "\ufeff" + spaced([map(str.upper, rows[0]), *rows[9:]]),
    "packed.csv.gz": lambda rows: gzip.compress(delimited(rows).encode()),
    "lines.jsonl": json_lines,
    "lines.ndjson": json_lines,
    "lines.txt": json_lines,
    "lines.NDJSON.gz": lambda rows: gzip.compress(json_lines(rows).encode()),
    "list.json": lambda rows: json.dumps(records(rows), indent=2, ensure_ascii=False),
    "table.parquet": parquet,
    "book.xlsx": lambda rows: workbook(data=rows),
    "title.xlsx": lambda rows: workbook(about=[["Made by hand"]], data=[["Reviews"], [], *([None, *r] for r in rows)]),
}


def random_rows(seed, count=30):
    """Rows of a text and a label, with every character that some format treats specially."""
    rng = random.Random(seed)
    texts = [" ".join(rng.choices(WORDS, k=rng.randint(3, 9))) for _ in range(count)]
    return [[text, rng.choice(["pos", "neg", "so, so"])] for text in texts]


@pytest.mark.parametrize("form", FORMS)
def test_random_tables_are_read_back_in_every_form(form):
    for seed in range(8):
        rows = random_rows(seed)
        order = random.Random(seed).sample(range(3), 3)
        with_ids = [[*HEADER, "id"], *([*row, str(number)] for number, row in enumerate(rows))]
        content = FORMS[form]([[row[position] for position in order] for row in with_ids])
        assert cells(form, content) == rows
    assert examples(form, content) == examples("clean.csv", delimited([HEADER, *rows]))
    assert list(read_texts(form, None, ["text"])) == [text for text, _ in rows]


@pytest.mark.parametrize("form", ["commas.csv", "tabs.tsv", "bars.csv", "spaces.csv", "book.xlsx"])
@pytest.mark.parametrize("step", [1, -1])
def test_random_tables_with_no_header_lose_no_row(form, step, capsys):
    for seed in range(4):
        rows = random_rows(seed)
        content = FORMS[form]([row[::step] for row in rows])
        assert examples(form, content) == examples("clean.csv", delimited([HEADER, *rows]))
    assert f"has no header. Its columns are read as: {', '.join(HEADER[::step])}." in capsys.readouterr().err


def test_a_pair_with_no_header_is_read_in_order():
    rows = [[label, text, f"Answer {n}"] for n, (text, label) in enumerate(ROWS)]
    assert examples("a.csv", delimited(rows)) == examples("b.csv", delimited([["label", "text1", "text2"], *rows]))


def test_a_decimal_comma_does_not_split_a_file_with_no_header():
    rows = [[text, f"{n},5"] for n, (text, _) in enumerate(ROWS)]
    assert cells("a.csv", delimited(rows, ";")) == rows


def test_unclear_columns_are_given_by_number():
    content = delimited([n, n % 2, text] for n, (text, _) in enumerate(ROWS))
    with pytest.raises(InputError, match=r"the header is missing.*--text-columns 2 --label-column 1"):
        examples("a.csv", content)
    by_number = examples("a.csv", content, text_columns=("3",), label_column="2")
    assert by_number == examples("b.csv", "id,label,text\n" + content)


def test_a_header_with_unusual_names_is_not_taken_for_data():
    content = delimited([["body", "pos"], *ROWS])
    with pytest.raises(InputError, match="Its first row: body, pos"):
        examples("a.csv", content)
    with pytest.raises(InputError, match="Its first row: body, pos"):
        examples("a.csv", content, text_columns=("1",), label_column="2")
    from_pandas = examples("a.csv", delimited([[0, 1], *ROWS]), text_columns=("0",), label_column="1")
    assert from_pandas == examples("b.csv", delimited([HEADER, *ROWS]))


def test_a_repeated_header_is_reported(capsys):
    assert cells("a.csv", 'text,label\ntext,pos\n\ufeff"Text","Label"\nb,label\n') == [["text", "pos"], ["b", "label"]]
    assert "a.csv, line 3: the header is repeated here" in capsys.readouterr().err


def test_a_quote_after_a_space_can_be_part_of_the_text():
    assert cells("a.csv", 'label,text\npos, "Wow" she said\n') == [[' "Wow" she said', "pos"]]


def test_a_header_may_end_in_a_separator():
    assert cells("a.csv", "text,label,\na,pos\n") == [["a", "pos"]]


def test_half_a_character_is_replaced_and_reported(capsys):
    assert cells("a.jsonl", json_lines([HEADER, ["🙂", "pos"], ["cut \ud83d", "neg"]])) == [
        ["🙂", "pos"],
        ["cut ?", "neg"],
    ]
    assert "a.jsonl, line 2: half of a character" in capsys.readouterr().err


def test_numbers_and_dates_in_a_workbook_are_read_as_they_are_shown():
    rows = [HEADER, [1984, 1.0], [datetime(2024, 2, 1), 0.1 + 0.2], ["a_x000D_\nb", "01"], ["no label"]]
    expected = [["1984", "1"], ["2024-02-01", "0.3"], ["a\nb", "01"], ["no label", ""]]
    assert cells("a.xlsx", workbook(data=rows)) == expected


def test_the_sheets_that_are_not_read_are_named(capsys):
    content = workbook(hidden=["old"], old=[HEADER, ["x", "y"]], notes=[["Made by hand"]], data=[HEADER, *ROWS])
    assert cells("a.xlsx", content) == ROWS
    assert "the sheet 'data' is read, and not 'notes'" in capsys.readouterr().err


BAD_FILES = {
    "short.csv": (lambda: "text,label,source\na,pos,web\npos,web\n", "line 3: the row has 2 cells"),
    "swapped.csv": (lambda: "text,label\na,pos\nlabel,text\npos,b\n", "line 3: .* in another order"),
    "sheets.xlsx": (lambda: workbook(train=[HEADER, *ROWS], dev=[HEADER, *ROWS]), "several sheets.*'train', 'dev'"),
    "formula.xlsx": (lambda: workbook(data=[HEADER, ["a", "#N/A"]]), "sheet 'data', row 2: .* error #N/A"),
    "old.xls": (lambda: b"\xd0\xcf\x11\xe0", "Save it as .xlsx or CSV"),
    "packed.csv.xz": (lambda: b"\xfd7zXZ", "Unpack it first"),
}


@pytest.mark.parametrize("name", BAD_FILES)
def test_a_bad_table_is_named_with_its_cause(name):
    content, message = BAD_FILES[name]
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        cells(name, content())


@pytest.mark.parametrize(
    ("form", "place"),
    [
        ("commas.csv", "line 3"),
        ("tabs.tsv", "line 3"),
        ("lines.jsonl", "line 2"),
        ("list.json", "row 2"),
        ("table.parquet", "row 2"),
        ("book.xlsx", "row 3"),
    ],
)
def test_a_cell_that_is_too_long_is_named_in_every_format(form, place, monkeypatch):
    monkeypatch.setattr(tables, "MAX_CELL", 1000)
    previous_limit = csv.field_size_limit()
    try:
        with pytest.raises(InputError, match=f"{place}: .*limit"):
            cells(form, FORMS[form]([HEADER, ["a" * 1000, "pos"], ["a" * 1001, "neg"]]))
    finally:
        csv.field_size_limit(previous_limit)


@pytest.mark.parametrize("form", ["packed.csv.gz", "lines.NDJSON.gz", "table.parquet", "book.xlsx"])
def test_a_damaged_file_is_named(form):
    content = FORMS[form]([HEADER, *random_rows(0)])
    damaged = [content[: len(content) // 2], content[:10] + b"\xff" * (len(content) - 40) + content[-30:]]
    for variant in damaged:
        with pytest.raises(InputError, match=form):
            cells(form, variant)


def test_a_workbook_that_unpacks_to_far_more_than_its_size_is_refused():
    file = io.BytesIO(workbook(data=[HEADER, *ROWS]))
    with ZipFile(file, "a", ZIP_DEFLATED) as archive, archive.open("xl/padding.xml", "w") as member:
        for _ in range(51):
            member.write(b" " * 1_000_000)
    with pytest.raises(InputError, match="unpacks to more than 100 times its size"):
        cells("a.xlsx", file.getvalue())


@pytest.mark.slow
@pytest.mark.parametrize("form", ["commas.csv", "tabs.tsv", "lines.jsonl", "list.json", "table.parquet", "book.xlsx"])
def test_memory_grows_no_faster_than_the_table(form):
    def peak(count):
        path = save(form, FORMS[form]([HEADER, *random_rows(0, count)]))
        tracemalloc.start()
        try:
            assert sum(1 for _ in read_table(path, Columns.named(*HEADER))) == count
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(10)  # imports the format's library
    assert peak(10_000) < 10.5 * peak(1000)
