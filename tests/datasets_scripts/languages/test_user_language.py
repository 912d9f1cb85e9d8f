"""A language in the user's own file."""

import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from support.commands import PRELINGUAL, fails, read, run, snapshot
from support.languages import TWINS, sample, write_language
from support.studies import write_study

from prelingual.datasets_scripts.corpora.opening import open_corpus
from prelingual.datasets_scripts.languages.user_sources import Sources
from prelingual.digests import digest_bytes

HEAD = "import random\nimport numpy as np\n{}\ndef row(rng, length, tokens):\n    return {}\n"
WRONG = {
    "gave 1995, which is out of range": ("", "[tokens.size] * length"),
    "gave -1, which is out of range": ("", "[-1, *tokens.draw(3)]"),
    "which is out of range": ("", "[2**40 if rng.random() < 1e-4 else 0, *tokens.draw(3)]"),
    "an empty row": ("", "tokens.draw(length // 10)"),
    "holds only separators": ("", "[tokens.separator]"),
    "max_length is 96": ("", "tokens.draw(2 * length)"),
    "list of integers, not [0.5]": ("", "[0.5]"),
    "list of integers, not None": ("", "None"),
    "list of integers, not [[": ("", "[tokens.draw(2)]"),
    "different rows for the same seed": ("", "[random.randrange(9) for _ in range(length)]"),
    "different rows for the same": ("own = np.random.default_rng(0)", "own.integers(9, size=length)"),
    "different rows for the": ("table = np.random.permutation(50)", "table[rng.integers(50, size=length)]"),
    "the same rows for every seed": ("", "np.random.default_rng(0).integers(9, size=length)"),
    "line 5: ZeroDivisionError": ("", "1 / 0"),
    "crashed Python": ("import os", "os._exit(0)"),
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
    pretrain = "pretrain --steps 1 --layers 1 --width 16 --tokens 9000 --language"
    run(pretrain, write_language(), "--out out")
    run(pretrain, write_language(name="a+b/twins.py"), "--out moved")
    assert read("out", "run.json")["id"] == read("moved", "run.json")["id"]
    digest = read("out", "run.json")["recipe"]["corpus"]["parameters"]["digest"]
    write_language(TWINS + "# edited")
    assert "parameters.digest" in fails(pretrain, "twins.py --out out")
    assert "has been changed" in fails(f"sample twins.py,digest={digest}")


MIRROR = "def row(rng, length, tokens):\n    from parts.order import arrange\n    return arrange(tokens.draw(4))\n"


def write_package(folder, rule):
    Path(folder, "parts").mkdir(parents=True, exist_ok=True)
    write_language("from .rule import arrange\n", f"{folder}/parts/order.py")
    write_language(f"def arrange(half):\n    return {rule}\n", f"{folder}/parts/rule.py")
    return write_language(MIRROR, f"{folder}/mine.py")


def test_modules_beside_the_file_are_its_own_and_part_of_its_digest():
    small = ",min_length=8,max_length=4000"
    copy = open_corpus(write_package("a", "half + half") + small)
    mirror = open_corpus(write_package("b", "half + half[::-1]") + small)
    write_package("a", "1 / 0")  # an open language keeps the text that it read
    assert all(row[:4] == row[4:] for row in copy.block("train", 0).to_lists())
    assert all(row == row[::-1] for row in mirror.block("train", 0).to_lists())
    pin = copy.recipe["parameters"]["digest"]
    assert pin != mirror.recipe["parameters"]["digest"]
    assert "parts/rule.py) has been changed" in fails(f"sample a/mine.py,digest={pin}")
    assert "rule.py, line 2: ZeroDivisionError" in fails("sample a/mine.py")


def test_a_file_that_imports_nothing_beside_it_has_the_digest_of_its_text():
    write_language("1 / 0", "copy.py")
    write_language("1 / 0", "unused.py")
    source = "import copy\n" + TWINS
    assert Sources.read(Path(write_language(source))).digest == digest_bytes(source.encode())


UNTIDY = """
import random
ROLES = list({"agent", "action", "patient", "place", "time", "cause"})
calls = 0
def row(rng, length, tokens):
    global calls
    calls += 1
    late = [calls % 50, random.randrange(50)] if calls > 700 else []  # the first check never gets this far
    return [*tokens.draw(1), *(sorted(ROLES).index(role) for role in ROLES), *late]
"""


def test_rows_depend_neither_on_other_blocks_nor_on_global_state_nor_on_the_hash_seed(monkeypatch):
    def digests(hash_seed, order):
        monkeypatch.setenv("PYTHONHASHSEED", hash_seed)
        corpus = open_corpus(write_language(UNTIDY) + ",max_length=500")
        return {index: corpus.block("train", index).digest for index in order}

    assert digests("1", [0, 1, 2]) == digests("2", [2, 1, 0])


STUCK = """
import os, pathlib
def row(rng, length, tokens):
    if rng.bit_generator.seed_seq.spawn_key[1:] == (1,):  # the second block
        pathlib.Path("stuck").write_text(str(os.getpid()))
        while True:
            pass
    return tokens.draw(length)
"""


@pytest.mark.parametrize(
    "command",
    [
        "build twins.py --tokens 2000000 --workers 2",
        pytest.param(
            "pretrain --language twins.py --tokens 2000000 --layers 1 --width 16 --steps 5000", marks=pytest.mark.slow
        ),
        pytest.param("study study.toml", marks=pytest.mark.slow),
    ],
)
def test_one_interrupt_ends_a_function_that_never_returns(command):
    write_language(STUCK)
    write_study(
        'tasks = ["overlap"]\npretrain = { tokens = 2000000, layers = 1, width = 16 }\narms.a.language = "twins.py"'
    )
    process = subprocess.Popen([*PRELINGUAL, *command.split(), "--out", "out"], stderr=subprocess.PIPE, text=True)
    try:
        while process.poll() is None and not (Path("stuck").exists() and Path("stuck").read_text()):
            time.sleep(0.1)
        stuck = psutil.Process(int(Path("stuck").read_text()))
        process.send_signal(signal.SIGINT)
        _, error = process.communicate(timeout=30)
    finally:
        process.kill()
    assert process.returncode == 1 and "Traceback" not in error
    with suppress(psutil.NoSuchProcess):
        assert stuck.status() == psutil.STATUS_ZOMBIE
