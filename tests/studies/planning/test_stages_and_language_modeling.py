"""Studies that use several stages, matched controls, a language from the user's file, or the task `lm`."""

from pathlib import Path

import numpy as np
import pytest
from support.commands import fails, read, run
from support.languages import TWINS, write_language
from support.studies import finished, results, write_study

from prelingual.studies.report.tokens_saved import saved

STAGED = """
preset = "tiny"
tasks = ["overlap,vocab_size=200,train=40"]
pretrain = { steps = 3, batch_size = 8, fresh = true }
finetune = { steps = 2, batch_size = 8 }

[arms.first]
language = "twins.py,vocab_size=200"
matched = ["shuffled"]

[arms.longer]
stages = [
    { language = "twins.py,vocab_size=200" },
    { task = "overlap,vocab_size=200,train=40,seed=1", steps = 2 },
    { language = "echo,weight=2+twins.py", objective = "causal", steps = 4 },
]
"""
WARM_UP = """
tasks = [{{ task = "lm", data = "{}" }}]
reference = {{ task = "lm", vocab_size = 90 }}
finetune_seeds = [0, 1]
pretrain = {{ objective = "causal", steps = 2, batch_size = 8 }}
finetune = {{ steps = 6, batch_size = 8, lr = [1e-6, 3e-3] }}

[arms.scratch]

[arms.copy]
language = "copy"
"""


@pytest.mark.slow
def test_stages_continue_one_another_share_their_start_and_go_to_the_hub(hub):
    write_language()
    run(write_study(STAGED), "--out out")
    runs = {record["id"]: record for folder in finished("out") if (record := read(folder, "run.json"))}
    scored = {row["arm"]: read(Path("out", row["run"]), "run.json") for row in results("out")}

    def lineage(record):
        parent = runs.get(record["inputs"].get("parent"))
        return [*lineage(parent), parent["recipe"]] if parent else []

    first, intermediate, mixed = lineage(scored["longer"])
    assert (
        lineage(scored["first"]) == [first] and lineage(scored["first, shuffled"])[0]["corpus"]["control"] == "shuffled"
    )
    assert intermediate["task"]["seed"] == 1
    assert mixed["objective"]["name"] == "causal" and mixed["training"]["steps"] == 4
    report = Path("out/report.md").read_text()
    assert "first over shuffled" in report and "longer<br>stage 3" in report

    hub.run("publish out --repo org/s")
    assert {("dataset", "org/twins-py"), ("dataset", "org/mixture"), ("model", "org/s-longer")} < set(hub.repos)
    card = hub.repos["model", "org/s-longer"].files()["README.md"].decode()
    assert "--from org/s-longer/pretrained/p0-stage2" in card and "text-generation" in card
    assert not any(b"def row" in data for repo in hub.repos.values() for data in repo.files().values())

    write_language(TWINS + "# edited")
    assert "digest" in fails("study study.toml --out out")


def test_language_modelling_chooses_the_lowest_loss_and_reports_tokens_saved(text):
    run(write_study(WARM_UP.format(text)), "--out out")
    rows = [row for row in results("out") if (row["split"], row["metric"]) == ("validation", "loss")]
    assert {read(Path("out", row["run"]), "run.json")["recipe"]["training"]["lr"] for row in rows} == {3e-3}
    mean = np.mean([float(row["value"]) for row in rows if row["arm"] == "copy"])
    report = Path("out/report.md").read_text()
    assert f"| copy | {mean:.3f} (" in report and "Tokens saved on lm" in report and "best constant |" not in report


def test_arms_that_predict_different_tokens_are_refused(text):
    study = WARM_UP.format(text) + 'pretrain.objective = "mlm"'
    assert "would not be comparable" in fails(write_study(study))


def test_tokens_saved_count_from_where_a_curve_meets_the_others_end():
    control = np.array([50, 100]), np.array([5.0, 4.0])
    ahead = np.array([20, 60, 100]), np.array([6.0, 4.5, 3.5])
    assert saved(*ahead, *control) == pytest.approx(0.2) == -saved(*control, *ahead)
    assert saved(*control, *control) == 0
