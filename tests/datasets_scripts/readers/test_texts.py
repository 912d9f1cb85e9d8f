"""Reading a corpus: the files of a folder, and very long lines."""

import json
import random
import tracemalloc
from pathlib import Path

import pytest
from support.commands import read, run
from support.data import task_of

from prelingual.datasets_scripts.readers.texts import MAX_LINE, read_texts


def random_words(count):
    return [f"w{number}" for number in random.Random(0).choices(range(5000), k=count)]


def test_files_that_are_not_read_are_named(capsys):
    Path("texts/more").mkdir(parents=True)
    Path("elsewhere").mkdir()
    Path("texts/linked").symlink_to("../elsewhere")
    for name in ("a.txt", "more/b.txt", "more/notes.md", "c.txt.bz2", ".DS_Store"):
        Path("texts", name).write_text("one two three\n")
    run("reference --corpus texts --out out")
    assert read("out", "run.json")["recipe"]["text"]["words"] == 6
    assert "skipping c.txt.bz2, linked, more/notes.md in texts." in capsys.readouterr().err


@pytest.mark.parametrize("name", ["line.txt", "cell.jsonl"])
def test_a_long_line_is_cut_between_words(name):
    words = random_words(60_000)
    line = " ".join(words)
    Path(name).write_text(line if name == "line.txt" else json.dumps({"text": line}))
    parts = list(read_texts(name, None, ["text"]))
    assert " ".join(parts).split() == words and max(map(len, parts)) < MAX_LINE + 10


@pytest.mark.parametrize("word", ["x", "น้"])
def test_a_long_line_without_spaces_loses_nothing(word):
    line = "a" + word * 250_000
    Path("line.txt").write_text(line, encoding="utf-8")
    parts = list(read_texts("line.txt", None, ["text"]))
    assert "".join(parts) == line and max(map(len, parts)) < MAX_LINE + 10
    assert all(part.startswith(word) for part in parts[1:])


def test_lm_reads_one_line_as_it_reads_many_and_in_little_memory():
    words = random_words(20_000) * 50
    Path("line.txt").write_text(" ".join(words))
    Path("lines.txt").write_text("\n".join(words))
    expected = task_of("lm,words=19000", Path("lines.txt")).load("train").texts
    tracemalloc.start()
    texts = task_of("lm,words=19000", Path("line.txt")).load("train").texts
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert texts == expected and peak < Path("line.txt").stat().st_size
