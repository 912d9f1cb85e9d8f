"""The report's pre-training table and loss curves, for made-up runs."""

import json
from pathlib import Path

from support.commands import fails, run
from support.simulated import LEARNED, MISSED, SimulatedStudy, edit

SCORES = [[0.9], [0.8], [0.7]]


def log_validation(folder, lowest):
    lines = [{"step": step, "loss": 1 + step / 100} for step in range(5, 101, 5)]
    for line in lines[1::2]:
        line |= {"validation_loss": 2 + 40 / line["step"], "lowest_loss": lowest}
    Path(folder, "metrics.jsonl").write_text("\n".join(map(json.dumps, lines)))


def report():
    run("report out")
    return Path("out/report.md").read_text().replace("\\", ""), Path("out/figures/loss.svg").read_text()


def test_the_table_has_both_figures_and_counts_the_seeds_that_learned_the_rule():
    study = SimulatedStudy().arm("copy", SCORES, loss=[LEARNED, MISSED, LEARNED])
    study.arm("noise", SCORES, language="unigram", loss=MISSED).write()
    figures = {"lowest_loss": 1.5, "rule_accuracy": 0.987}
    edit("out/pretrain/copy-0/result.json", lambda result: result["metrics"]["validation"].update(figures))
    text, _ = report()
    assert "| 2.00 | 1.50 | 6.00 | 98.7% | more than frequencies | 2 of 3 |" in text
    assert text.count("| 2 of 3 |") == text.count("| no rule |") == 1


def test_curves_show_the_validation_loss_where_a_run_logged_it():
    SimulatedStudy().arm("copy", SCORES).write()
    text, plot = report()
    assert ">Training<" in plot and "Validation" not in plot and "Lowest" not in plot and "dashed" not in text

    for seed in range(3):
        log_validation(f"out/pretrain/copy-{seed}", 1.5)
    text, plot = report()
    assert ">Validation<" in plot and ">Lowest possible<" in plot and "Training" not in plot
    assert "A dashed line is the lowest possible loss" in text and "the training loss" not in text

    log_validation("out/pretrain/copy-0", "low")
    assert "metrics.jsonl is damaged: line 2.lowest_loss" in fails("report out")
