"""What `prelingual report` claims, and what it withholds, for made-up runs."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from support.commands import fails, run
from support.simulated import LEARNED, MISSED, SimulatedStudy, differences, diverge, edit

import prelingual

LOW = [[0.50, 0.51, 0.52]]
HIGH = [[0.90, 0.91], [0.92, 0.93], [0.88, 0.89]]
MIDDLE = [[0.70, 0.71], [0.72, 0.73], [0.68, 0.69]]


def report():
    run("report out")
    return Path("out/report.md").read_text().replace("\\", "")


def half_width(line):
    return (float(line["high"]) - float(line["low"])) / 2


@pytest.mark.parametrize("models, runs", [(1, 3), (2, 3), (3, 3)])
def test_a_report_seldom_finds_a_difference_between_equal_arms(models, runs):
    rng, study = np.random.default_rng(0), SimulatedStudy(rows=400)
    for number in range(80):
        accuracy = 0.7 + rng.normal(0, 0.07, (models, 1)) + rng.normal(0, 0.01, (models, runs))
        study.arm(f"a{number}", rng.random(400) < accuracy[..., None], control=f"a{number ^ 1}")
    for arm in study.arms[1:]:
        arm["pretrain"] = []  # which spares the test 79 plots of the loss
    study.write()
    table = report().partition("Differences from")[2].partition("##")[0]
    significant = [line for line in table.splitlines() if " to " in line and line.startswith("| a") and "≈" not in line]
    assert len(significant) <= 0.08 * 80
    lines = differences().values()
    assert len(lines) == 80 and {line["low"] == "" for line in lines} == {models == 1}
    assert len(significant) == sum(bool(line["low"]) and float(line["low"]) * float(line["high"]) > 0 for line in lines)


@pytest.mark.filterwarnings("ignore:constrained_layout")  # a legend of 100 arms
@pytest.mark.parametrize("gain, least, most", [(0, 0, 0.08), (0.3, 0.8, 1)])
def test_tokens_saved_are_significant_only_if_the_arms_differ(gain, least, most):
    rng, study = np.random.default_rng(0), SimulatedStudy(rows=2)
    for number in range(50):
        study.arm(f"control{number}", [[1]] * 3).arm(f"arm{number}", [[1]] * 3, control=f"control{number}")
    for arm in study.arms:
        arm["pretrain"] = []
    study.write()
    edit("out/run.json", lambda run: run["plan"]["tasks"][0].update(metrics=["loss"]))
    for folder in sorted(Path("out/finetune").iterdir()):
        # Each curve overfits at its end, which must not count as tokens that its control needed.
        losses = np.array([5, 4.5, 4.2, 4, 4.1]) + rng.normal(0, 0.03) - gain * folder.name.startswith("arm")
        lines = [
            json.dumps({"step": step, "loss": loss, "tokens": 1000 * step, "validation": loss})
            for step, loss in enumerate(losses, 1)
        ]
        (folder / "metrics.jsonl").write_text("\n".join(lines))
        (folder / "predictions-validation.csv").write_text(f"index,label,prediction\n0,1,{losses.min()}\n")
        edit(folder / "result.json", lambda result: result["metrics"]["validation"].update(n=1))
    cells = [line for line in report().splitlines() if line.startswith("| arm") and "%" in line]
    assert len(cells) == 50 and all(" to " in cell for cell in cells)
    assert least <= np.mean(["≈" not in cell for cell in cells]) <= most


def test_one_seed_gives_the_difference_alone_and_names_the_seeds_to_add():
    SimulatedStudy().arm("scratch", [[0.5]]).arm("nesting", [[0.9]]).write(gain=(["nesting"], ["scratch"]))
    printed, text = run("report out"), report()
    assert "| nesting | +40.0<br>no verdict: too few seeds |" in text and "| nesting | 90.0 |" in text
    assert "| +40.0 | no verdict<br>too few seeds |" in text
    for arm, advice in [("scratch", "finetune_seeds = [0, 1, 2]"), ("nesting", "pretrain_seeds = [0, 1, 2]")]:
        assert any(f"no verdict for {arm}:" in line and advice in line for line in printed.splitlines())
    assert [(line["low"], line["high"]) for line in differences().values()] == [("", "")] * 2


def test_differences_are_stored_for_programs_and_replace_no_file_of_the_users():
    study = SimulatedStudy(("first", "second")).arm("scratch", LOW).arm("nesting", HIGH).arm("flat", MIDDLE)
    study.write(twins=(["nesting", "flat"], ["scratch"]), nests=(["nesting"], ["flat"]))
    Path("out/differences.csv").write_text("mine")
    assert "holds differences.csv, which prelingual did not write" in fails("report out")
    assert Path("out/differences.csv").read_text() == "mine"
    Path("out/differences.csv").unlink()
    assert report() == report() and "| higher |" in report()

    lines = differences()
    assert ",".join(lines["nesting", "first"]) == "name,against,task,mode,metric,difference,low,high"
    assert list(lines["nesting", "first"].values())[:5] == ["nesting", "scratch", "first", "full", "accuracy"]
    assert float(lines["nesting", "first"]["difference"]) == pytest.approx(0.395)
    assert float(lines["twins", "average"]["difference"]) == pytest.approx(0.295)
    assert len(lines) == 8 and all(0 < float(line["low"]) < float(line["difference"]) for line in lines.values())
    in_python = prelingual.report("out").differences
    assert [list(map(str, line)) for line in in_python] == [list(line.values()) for line in lines.values()]


def test_shared_models_and_extra_tasks_do_not_count_as_more_repeats():
    scores, others = [[0.3], [0.6], [0.9]], [[0.5]] * 3
    study = SimulatedStudy(("first", "second"), rows=4000).arm("scratch", [[0.5] * 3]).arm("nesting", scores)
    study.arm("again", scores, models="nesting").arm("flat", others)
    study.arm("better", np.add(scores, 0.05), models="nesting", control="nesting")
    study.write(both=(["nesting", "again"], ["flat"]))
    report()
    lines, of_three_models = differences(), stats.t.ppf(0.975, 2) * 0.3 / 3**0.5
    for key in [("nesting", "first"), ("nesting", "average"), ("both", "average")]:
        assert half_width(lines[key]) == pytest.approx(of_three_models, rel=0.01)
    # Each model gains 5 points, however much the models differ.
    assert 0 < half_width(lines["better", "first"]) < 0.01


def test_nothing_is_claimed_for_a_rule_that_a_seed_did_not_learn():
    study = SimulatedStudy().arm("scratch", LOW).arm("copy", HIGH, loss=[LEARNED, MISSED, LEARNED])
    study.arm("noise", MIDDLE, language="unigram", loss=MISSED).arm("nesting", HIGH)
    study.write(copies=(["copy"], ["noise"]), nests=(["nesting"], ["noise"]), either=(["nesting"], ["copy"]))
    text = report()
    assert text.count("| not tested<br>rule not learned by copy |") == 2 and text.count("| higher |") == 1
    assert "| copy | +39.5<br>not tested |" in text and "rule for copy (1 of 3 seeds)." in text
    assert "| Learned |" in text
    assert {name for (name, _), line in differences().items() if not line["low"]} == {"copy", "copies", "either"}


def test_a_control_with_other_tokens_is_no_test_of_structure():
    study = SimulatedStudy().arm("scratch", LOW).arm("copy", HIGH).arm("dyck", HIGH, entropy=4.85, used=0.06)
    study.arm("strings", MIDDLE, language="unigram", entropy=4.85, used=0.06)
    study.write(copies=(["copy"], ["strings"]), brackets=(["dyck"], ["strings"]))
    text = report()
    assert "strings has other token frequencies than copy (100% of the vocabulary used against 6%, uni-gram" in text
    assert "No control with the same token frequencies is compared with copy. " in text and "dyck (" not in text


def test_each_setting_in_which_compared_arms_differ_is_named():
    SimulatedStudy().arm("scratch", LOW).arm("nesting", HIGH).arm("flat", MIDDLE).write(c=(["nesting"], ["flat"]))
    assert "other settings" not in report()
    for file in Path("out").glob("pretrain/nesting-*/run.json"):
        edit(file, lambda run: run["recipe"]["architecture"].update(num_hidden_layers=3))
        edit(file, lambda run: run["recipe"]["training"].update(future_flag="on"))
    for file in Path("out").glob("finetune/nesting-*/run.json"):
        edit(file, lambda run: run["runtime"].update(precision="bf16"))
    text, start = report(), "other settings were used for nesting: layers (3 against 2); "
    assert f"Compared with scratch, {start}fine-tuning precision (bf16 against fp32).\n" in text
    assert f"Compared with flat, {start}pre-training future flag (on against not set); fine-tuning precision" in text
    assert "| scratch; flat | tiny | 2 | 128 | 2,000 |" in text and "| nesting | tiny | 3 | 128 | 2,000 |" in text


def test_a_diverged_trial_is_shown_but_not_counted_as_unfinished():
    SimulatedStudy().arm("scratch", LOW).arm("nesting", HIGH, trials=[1e-4, 1e-3, 1e6]).write()
    diverge("out/trials/nesting-task-1000000.0")
    text = report()
    assert "| nesting<br>task | 50.0 | 50.0 | diverged |" in text and differences()["nesting", "task"]["low"]
    assert "not finish" not in text and "highest one tried" not in text


@pytest.mark.parametrize("stage", ["finetune/nesting-task-2-0", "pretrain/nesting-2"])
def test_an_arm_with_a_diverged_run_gets_no_verdict(stage):
    SimulatedStudy().arm("scratch", LOW).arm("nesting", HIGH).arm("flat", MIDDLE).write(c=(["nesting"], ["flat"]))
    for seed in "01":
        Path(f"out/finetune/nesting-task-2-{seed}/result.json").rename(f"{seed}.json")
    assert "finish the other seeds" in report() and all(line["low"] for line in differences().values())
    Path("out", stage, "result.json").touch()
    diverge(Path("out", stage))
    text = report()
    assert "93.0, diverged, " in text and "Training diverged in nesting." in text and "| diverged |" in text
    assert "no verdict<br>a run diverged" in text
    assert [name for (name, _), line in differences().items() if line["low"]] == ["flat"]


@pytest.mark.parametrize("share, cautioned", [(0.002, False), (0.89, True)])
def test_overlap_with_the_training_rows_is_shown(share, cautioned):
    SimulatedStudy().arm("scratch", LOW).write()
    assert "Overlap" not in report()
    for file in Path("out").glob("finetune/*/result.json"):
        edit(file, lambda result: result.update(overlap={"validation": share}))
    text = report()
    assert f" | {share:.1%} |\n" in text and (f"In task, up to {share:.1%} of the validation rows" in text) == cautioned


def test_a_language_with_no_structure_is_not_told_to_add_a_matched_control():
    study = SimulatedStudy().arm("scratch", LOW).arm("nesting", HIGH)
    study.arm("unigram", MIDDLE, language="unigram", loss=MISSED).write()
    assert "No control with the same token frequencies is compared with nesting. " in report()


def test_arms_that_chose_another_learning_rate_than_their_control_are_named():
    study, rates = SimulatedStudy(), [1e-4, 3e-4, 1e-3]
    study.arm("scratch", LOW, trials=rates).arm("nesting", HIGH, trials=rates).arm("flat", MIDDLE, trials=rates).write()
    for file in Path("out").glob("finetune/flat-*/run.json"):
        edit(file, lambda run: run["recipe"]["training"].update(lr=3e-4))
    text = report()
    assert "chose another rate for flat than for scratch." in text and "other settings" not in text
    assert "For scratch and nesting, the best learning rate was the lowest or the highest one tried." in text


@pytest.mark.parametrize(
    "paper, task, steps, is_shorter",
    [
        ("ballout", "listops", 2500, False),  # 20 epochs of 1,000 rows, in batches of 8
        ("ballout", "listops", 2400, True),
        ("chiang-lee", "mrpc", 3200, False),  # as many rows as 800 steps of 32
        ("chiang-lee", "mrpc", 3100, True),
        ("ballout", "mrpc", 100, False),  # not one of that paper's tasks
    ],
)
def test_fine_tuning_is_called_shorter_only_than_the_named_papers(paper, task, steps, is_shorter):
    SimulatedStudy().arm("scratch", LOW).write()
    edit("out/run.json", lambda run: run["plan"].update(paper=paper))
    edit("out/run.json", lambda run: run["plan"]["tasks"][0].update(task=task))
    for file in Path("out/finetune").glob("*/run.json"):
        edit(file, lambda run: run["recipe"]["training"].update(steps=steps))
    assert ("shorter fine-tuning on task." in report()) == is_shorter
