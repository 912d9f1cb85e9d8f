"""A study reports skills as a heat map, and scores its language models on grammar and retrieval."""

from pathlib import Path
from statistics import fmean

import pytest
from support.commands import fails, read, run
from support.data import write_blimp
from support.studies import results, write_study

from prelingual.studies.planning.plan import Plan
from prelingual.studies.spec.data_sources import DataSources
from prelingual.studies.spec.study_file import read_study_file

STUDY = """
paper = "shinnick"
tasks = [
    {{ name = "haystack", task = "haystack,train=100" }},
    {{ name = "sorting", task = "sorting,train=100" }},
    {{ name = "lm", task = "lm,words=6000", data = "{text}" }},
    {{ task = "blimp", data = "blimp" }},
    "retrieval",
]
pretrain = {{ objective = "causal", layers = 1, width = 16, steps = 2, tokens = 9000, vocab_size = 200 }}
finetune = {{ steps = 2, batch_size = 4 }}
arms.Scratch = {{}}
arms.Dyck = {{ language = "dyck" }}
"""


def test_the_report_has_each_runs_own_score(text):
    write_blimp("blimp")
    run(write_study(STUDY.format(text=text)), "--out out")
    report = Path("out/report.md").read_text()
    assert "## Skills" in report and "## Grammar and retrieval" in report and "random-copy" in report
    assert "smaller than the paper's experiment: shorter fine-tuning on haystack and sorting." in report
    assert "(97)" in Path("out/figures/skills.svg").read_text()  # the published figure for Dyck on haystack
    lines = [line for line in results("out") if line["arm"] == "Dyck" and line["metric"] != "exact_match"]
    scores = {line["task"]: line for line in lines if line["task"] != "lm"}
    assert scores.keys() == {"haystack", "sorting", "blimp", "retrieval"}
    shown = " ".join(line for line in report.splitlines() if line.startswith("| Dyck |")).replace("−", "-")
    assert all(f"{100 * float(line['value']):.1f}" in shown for line in scores.values())
    paradigms = read(Path("out", scores["blimp"]["run"]))["paradigms"]
    assert float(scores["blimp"]["value"]) == pytest.approx(fmean(paradigms.values()))


def test_grammar_needs_language_models_and_skills_need_causal_ones():
    assert "lm" in fails(write_study('tasks = ["retrieval"]\narms.scratch = {}'), "--dry-run")
    assert "needs a causal model" in fails(write_study('tasks = ["sorting"]\narms.scratch = {}'), "--dry-run")


@pytest.mark.parametrize("name", ["skills", "skills-full", "pre-pretraining", "pre-pretraining-full"])
def test_each_language_of_a_built_in_study_has_its_own_control(name):
    plan = Plan(read_study_file(name), Path("out"), DataSources(None, ()), fetch=False, read_tasks=False)
    corpora = [model.identity["corpus"] for models in plan.models.values() for model in models.values()]
    languages = {corpus["name"] for corpus in corpora} - {"uniform"}
    assert languages == {corpus["name"] for corpus in corpora if "control" in corpus} != set()
