"""A run is shared or reused only if everything that decides its result is the same."""

import shutil
from pathlib import Path

import pytest
from support.commands import fails, read, run
from support.data import pairs, write_hub_stsb
from support.studies import finished, results, write_study

from prelingual.datasets_scripts.tasks import overlap

TINY = """
tasks = ["overlap,vocab_size=200,train=40"]
pretrain = { steps = 2, batch_size = 4, tokens = 2000 }
finetune = { steps = 2, batch_size = 4 }
"""


def test_arms_that_differ_in_precision_have_runs_of_their_own():
    arms = {"auto": "", "pretraining": 'pretrain.precision = "fp32"', "finetuning": 'finetune.precision = "fp32"'}
    text = "".join(f'[arms.{name}]\nlanguage = "unigram,vocab_size=200"\n{own}\n' for name, own in arms.items())
    run(write_study(TINY + text), "--out out")
    runs = {row["arm"]: read(Path("out", row["run"]), "run.json") for row in results("out")}
    assert len({row["run"] for row in results("out")}) == 3 and len(list(Path("out/pretrain").iterdir())) == 2
    assert [record["recipe"].get("precision") for record in runs.values()] == [None, None, "fp32"]
    parents = {arm: record["inputs"]["parent"] for arm, record in runs.items()}
    assert parents["auto"] == parents["finetuning"] != parents["pretraining"]


def test_a_finished_run_is_not_reused_for_another_precision(pretrained):
    command = "finetune --task overlap,vocab_size=200,train=40 --steps 1 --out out --model", pretrained
    run(*command, "--precision fp32")
    assert "precision is fp32 there and bf16 here" in fails(*command, "--precision bf16")


def test_an_intermediate_task_is_run_again_if_its_version_or_rows_change(monkeypatch, stsb):
    stage = 'arms.a.stages = [{ task = "overlap,train=40", steps = 1 }]'
    command = write_study(TINY.replace('"overlap,vocab_size=200,train=40"', '"stsb"') + stage), "--data", stsb
    run(*command)
    assert "0 to run" in run(*command, "--dry-run")
    with monkeypatch.context() as patch:
        patch.setattr(overlap.Overlap, "version", "2.0.0")
        assert "2 to run" in run(*command, "--dry-run")
    monkeypatch.setattr(overlap, "SHORTEST", 5)
    assert "2 to run" in run(*command, "--dry-run")


@pytest.mark.slow
def test_runs_are_done_again_if_their_data_changes_on_the_hub(hub):
    command = write_study('tasks = ["stsb"]\nfinetune.steps = 2\narms.scratch = {}'), "--out out"
    for seed in (1, 2):
        shutil.rmtree("glue", ignore_errors=True)
        hub.clear()
        hub.add("dataset", "nyu-mll/glue", write_hub_stsb(Path("glue"), pairs(60, 0), pairs(20 + seed, seed)))
        before, printed = finished("out"), hub.run(*command)
    assert sorted(folder.parent.name for folder in finished("out").keys() - before.keys()) == ["baselines", "finetune"]
    assert "since its data has changed" in printed and {row["n"] for row in results("out")} == {"22"}
