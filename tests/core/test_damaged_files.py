"""A damaged file of a run or a study is named, with no traceback."""

import json
from pathlib import Path

import pytest
from support.commands import fails
from support.simulated import SimulatedStudy

from prelingual.errors import InputError
from prelingual.runs import read_metrics, read_run
from prelingual.studies.executors.site import read_site

FINETUNED = "out/finetune/nesting-task-0-0"


def setting(**changes):
    return lambda text: json.dumps(json.loads(text) | changes)


DAMAGE = [lambda text: text[:20], lambda text: "", lambda text: "[]", lambda text: "{}"]


@pytest.mark.parametrize(
    ("file", "other_damage"),
    [
        ("out/run.json", [setting(format="1"), setting(children=3), setting(plan={"arms": 1})]),
        (f"{FINETUNED}/run.json", [setting(recipe={}), setting(inputs=None)]),
        (f"{FINETUNED}/result.json", [setting(metrics={"validation": {"accuracy": "high"}})]),
        (f"{FINETUNED}/predictions-validation.csv", [lambda text: "".join(text.splitlines(keepends=True)[:-1])]),
    ],
)
def test_the_report_names_a_damaged_file(file, other_damage):
    SimulatedStudy().arm("nesting", [[0.7]]).write()
    whole = Path(file).read_text()
    for damage in [*DAMAGE, *other_damage]:
        Path(file).write_text(damage(whole))
        assert file in fails("report out")


@pytest.mark.parametrize("kept", ['{"step": 1, "lo', "", "[]\n", '{"step": 1, "loss": 2.0}\n'])
def test_a_metrics_log_must_reach_the_last_step(kept):
    Path("result.json").write_text(json.dumps({"training": {"steps": 2}}))
    lines = [{"step": 1, "loss": 2.0}, {"step": 2, "loss": 1.5}]
    Path("metrics.jsonl").write_text("\n".join(map(json.dumps, lines)))
    assert read_metrics(Path()) == lines
    Path("metrics.jsonl").write_text(kept)
    with pytest.raises(InputError, match=r"metrics\.jsonl is damaged"):
        read_metrics(Path())


def test_another_programs_run_json_is_not_damage():
    Path("run.json").write_text('{"name": "mine"}')
    assert read_run(Path()) is None


@pytest.mark.parametrize("text", ["a" + ".a" * 900 + " = 1", "a = " + "[" * 5000, "a = " + "9" * 5000, "a = [1,"])
def test_a_study_or_site_file_that_cannot_be_read_is_named(text):
    Path("bad.toml").write_text(f"[pretrain]\n{text}")
    assert "bad.toml" in fails("study bad.toml --dry-run")
    with pytest.raises(InputError, match=r"bad\.toml"):
        read_site(Path("bad.toml"))
