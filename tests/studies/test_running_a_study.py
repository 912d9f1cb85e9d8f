"""Whole studies with real runs: choosing learning rates, adding to a stored study, and surviving failed runs."""

from pathlib import Path
from statistics import fmean

import pytest
from support.commands import PRELINGUAL, fails, read, run, spawn
from support.studies import STUDY, finished, results, write_study

WITH_TRIALS = """
tasks = ["stsb"]
reference = { task = "stsb", vocab_size = 150 }
finetune_seeds = [0, 1]
pretrain = { steps = 5, batch_size = 8, tokens = 20000 }
finetune = { steps = 8, batch_size = 8, lr = [1e-5, 1e-3], holdout = 0.2 }

[arms.scratch]

[arms."=1+1 <b>x</b> [red]"]
language = "bigram"
"""


def test_a_study_chooses_rates_on_held_out_rows_reports_its_runs_and_grows(stsb):
    command = [write_study(WITH_TRIALS), "--out out --data", stsb]
    printed = run(*command)
    rows, report = results("out"), Path("out/report.md").read_text()
    assert ",".join(rows[0]) == "arm,task,mode,split,metric,pretrain_seed,finetune_seed,value,n,run"
    assert [(row["arm"], row["pretrain_seed"], row["finetune_seed"]) for row in rows[::2]] == [
        (arm, pretrain_seed, finetune_seed)
        for arm, pretrain_seed in [("scratch", ""), ("'=1+1 <b>x</b> [red]", "0")]
        for finetune_seed in "01"
    ]
    assert "=1+1 <b>x</b> [red]" in printed and "<b>" not in report.replace(r"\<b\>", "")
    assert "do not compare the scores with published ones" in report
    mean = fmean(float(row["value"]) for row in rows if (row["arm"], row["metric"]) == ("scratch", "spearmanr"))
    assert f"| scratch | {100 * mean:.1f} (" in report

    trials = [(read(folder, "run.json")["recipe"], read(folder)["metrics"]) for folder in Path("out/trials").iterdir()]
    assert len(trials) == 4 and all(list(metrics) == ["holdout"] for _, metrics in trials)
    for row in rows:
        recipe = read(Path("out", row["run"]), "run.json")["recipe"]
        assert float(row["value"]) == read(Path("out", row["run"]))["metrics"]["validation"][row["metric"]]
        own = {
            tried["training"]["lr"]: m["holdout"]["spearmanr"]
            for tried, m in trials
            if tried["model"] == recipe["model"]
        }
        assert recipe["training"]["lr"] == max(own, key=own.get) and len(own) == 2
        assert recipe["reinit"] == ("all" if row["arm"] == "scratch" else None)
        assert recipe["tokenizer"] == trials[0][0]["tokenizer"] and recipe["task"]["splits"]["train"]["rows"] == 120

    # A seed is one more run for each arm, and an arm that shares its pre-training does not repeat it.
    before = finished("out")
    write_study(WITH_TRIALS.replace("[0, 1]", "[2, 0, 1]") + '[arms.fixed]\nlanguage = "bigram"\nfinetune.lr = 1e-4\n')
    assert "5 to run" in run(*command, "--dry-run")
    run(*command)
    assert before.items() < finished("out").items()
    assert [folder.parent.name for folder in finished("out").keys() - before.keys()] == ["finetune"] * 5

    write_study(WITH_TRIALS.replace("steps = 5", "steps = 6"))
    assert "steps is 5 there and 6 here" in fails(*command)
    assert "5 to run" in run(*command, "--dry-run --overwrite") and len(results("out")) == 18


@pytest.mark.slow
def test_a_failed_run_stops_no_other_and_is_marked_in_the_report(stsb):
    study = write_study(STUDY.replace("[0, 1]", "[0]") + "pretrain.lr = 1e30\n")
    error = spawn(PRELINGUAL, study, "--out out --data", stsb, status=1).stderr
    assert "1 of 9 runs failed, and 2 that need them did not start" in error and "Traceback" not in error
    assert "Try a lower --lr" in Path(error.split()[-1]).read_text()
    assert {row["arm"] for row in results("out")} == {"unigram"} and len(results("out")) == 4
    assert "| nesting | diverged | diverged |" in Path("out/report.md").read_text()
    assert not Path("out/result.json").exists()


@pytest.mark.slow
def test_each_pretraining_seed_redraws_the_corpus_and_an_external_model_has_none(pretrained):
    text = STUDY.replace('"stsb", ', "").replace("finetune_seeds", "pretrain_seeds")
    run(write_study(text.replace('language = "unigram,vocab_size=200"', f'model = "{pretrained}"')), "--out out")
    corpora = [read(folder, "run.json")["recipe"]["corpus"]["digest"] for folder in Path("out/pretrain").iterdir()]
    assert len(set(corpora)) == 2
    assert [row["pretrain_seed"] for row in results("out")[::2]] == ["", "0", "1"]


def test_a_diverged_trial_is_not_chosen_and_does_not_fail_the_study(stsb):
    study = WITH_TRIALS.replace("[1e-5, 1e-3]", "[1e-3, 1e6]").replace("[0, 1]", "[0]")
    command = write_study(study.partition('[arms."')[0]), "--out out --data", stsb
    run(*command)
    [chosen] = {read(Path("out", row["run"]), "run.json")["recipe"]["training"]["lr"] for row in results("out")}
    assert chosen == 1e-3 and "diverged" in Path("out/report.md").read_text()
    assert "0 to run" in run(*command, "--dry-run")

    write_study(study.partition('[arms."')[0].replace("1e-3", "1e7"))
    error = fails(*command, "--overwrite", status=1)
    assert "every learning rate diverged" in Path(error.split()[-1]).read_text()
