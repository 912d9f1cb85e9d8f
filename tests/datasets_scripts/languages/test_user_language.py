"""A language in the user's own file."""

from pathlib import Path

import pytest
from support.commands import fails, read, run, snapshot
from support.languages import TWINS, sample, write_language

HEAD = "import random\nimport numpy as np\n{}\ndef row(rng, length, tokens):\n    return {}\n"
WRONG = {
    "gave 1995, which is out of range": ("", "[tokens.size] * length"),
    "gave -1, which is out of range": ("", "[-1, *tokens.draw(3)]"),
    "which is out of range": ("", "[2**40 if rng.random() < 1e-4 else 0, *tokens.draw(3)]"),
    "an empty row": ("", "tokens.draw(length // 10)"),
    "holds only separators": ("", "[tokens.separator]"),
    "max_length is 48": ("", "tokens.draw(2 * length)"),
    "list of integers, not [0.5]": ("", "[0.5]"),
    "list of integers, not None": ("", "None"),
    "list of integers, not [[": ("", "[tokens.draw(2)]"),
    "different rows for the same seed": ("", "[random.randrange(9) for _ in range(length)]"),
    "different rows for the same": ("own = np.random.default_rng(0)", "own.integers(9, size=length)"),
    "different rows for the": ("table = np.random.permutation(50)", "table[rng.integers(50, size=length)]"),
    "the same rows for every seed": ("", "np.random.default_rng(0).integers(9, size=length)"),
    "line 5: ZeroDivisionError": ("", "1 / 0"),
    "SyntaxError": ("def", "[]"),
    "line 3: ModuleNotFoundError": ("import absent", "[]"),
}


@pytest.mark.parametrize("message", WRONG)
def test_wrong_output_is_reported_before_any_training(message):
    error = fails("pretrain --out out --language", write_language(HEAD.format(*WRONG[message])))
    assert message in error and "twins.py" in error and error.count("\n") == 1 and not Path("out").exists()


def test_the_error_for_a_missing_row_function_shows_its_signature():
    assert "row(rng, length, tokens)" in fails("sample", write_language("def rows(): pass"))


def test_rows_depend_on_the_seed_and_not_on_the_number_of_workers():
    rows = sample(write_language(), 5)
    assert all(row[::2] == row[1::2] and 100 <= len(row) <= 124 for row in rows) and rows != sample(
        "twins.py", 5, "--seed 1"
    )
    for workers in (1, 3):
        run(f"build twins.py,min_length=30,max_length=60 --tokens 900000 --workers {workers} --out w{workers}")
    assert snapshot("w1") == snapshot("w3")
    assert r"Each token \<b\>twice" in Path("w1/README.md").read_text()


def test_a_run_is_identified_by_the_files_content_and_not_its_folder():
    Path("a+b").mkdir()
    run("pretrain --steps 1 --out out --language", write_language())
    run("pretrain --steps 1 --out moved --language", write_language(name="a+b/twins.py"))
    assert read("out", "run.json")["id"] == read("moved", "run.json")["id"]
    digest = read("out", "run.json")["recipe"]["corpus"]["parameters"]["digest"]
    write_language(TWINS + "# edited")
    assert "parameters.digest" in fails("pretrain --steps 1 --out out --language twins.py")
    assert "has been changed" in fails(f"sample twins.py,digest={digest}")
