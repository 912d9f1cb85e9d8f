"""Atomic writes, and what a run may replace in its folder."""

import json
from pathlib import Path

import pytest

from prelingual.errors import InputError
from prelingual.files import atomic
from prelingual.runs import Run


def finished(**changes):
    run = Run(Path("run"), "probe", {"steps": 1}, ["model"])
    with run.claim():
        run.finish({})
    record = json.loads(Path("run/run.json").read_text())
    Path("run/run.json").write_text(json.dumps(record | changes))
    return run


def test_a_write_that_fails_leaves_the_old_content():
    Path("file").write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic(Path("file")) as partial:
        partial.write_text("ne")
        raise KeyboardInterrupt
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [("file", "old")]


def test_overwriting_deletes_nothing_outside_the_folder():
    Path("mine").write_text("kept")
    with finished(files=["model", "../mine", str(Path("mine").resolve()), "..", ""]).claim(overwrite=True) as result:
        assert result is None
    assert Path("mine").read_text() == "kept"


def test_overwriting_replaces_neither_another_stage_nor_the_users_file():
    finished()
    Path("run/scores").write_text("mine")
    with pytest.raises(InputError, match="already holds a probe run"):
        Run(Path("run"), "finetune", {}, []).check(overwrite=True)
    with pytest.raises(InputError, match="scores, which prelingual did not write"):
        Run(Path("run"), "probe", {}, ["scores"]).check(overwrite=True)


def test_a_newer_format_is_refused():
    with pytest.raises(InputError, match="newer prelingual"):
        finished(format=99).check()
