"""The built-in study chiang-lee has the arms, recipes and scores that the paper gives."""

from collections import Counter
from functools import partial
from itertools import islice
from pathlib import Path
from statistics import fmean

import pytest
from support.commands import logged, read, run

from prelingual.cli import main
from prelingual.evaluation.analyses import rule_learning, rule_scores
from prelingual.studies.papers import read_paper
from prelingual.studies.planning.jobs import PREPARATION_STAGES
from prelingual.studies.planning.plan import Plan
from prelingual.studies.spec.data_sources import DataSources
from prelingual.studies.spec.study_file import read_study_file
from prelingual.studies.study import prepare

# Learning rate, batch, steps, warm-up steps.
TABLE_6 = {
    "stsb": (2e-5, 16, 3598, 214),
    "sst2": (1e-5, 32, 20935, 1256),
    "mnli": (3e-5, 128, 10000, 1000),
    "qnli": (1e-5, 32, 33112, 1986),
    "qqp": (5e-5, 128, 14000, 1000),
    "mrpc": (2e-5, 32, 800, 200),
}


def plan_of(name, data=None):
    return Plan(read_study_file(name), Path("out"), DataSources(data, ()), fetch=False)


def recipe(training):
    return training["lr"], training["batch_size"], training["steps"], round(training["warmup"] * training["steps"])


def test_the_plan_has_every_run_and_follows_tables_3_and_6():
    plan = plan_of("chiang-lee")
    stages = {"pretrain": 23, "finetune": 23 * 6 * 3, "evaluate": 23 * 2 * 3, "probe": 22}
    assert Counter(job.stage for job in plan.jobs) == {"references": 2, "corpora": 2, "baselines": 8, **stages}
    listed = run("study chiang-lee --dry-run")
    assert all(job.title in listed for job in plan.jobs) and not Path("runs").exists()
    for arm in plan.study_file.arms[1:]:
        model = plan.models[arm.name][0].identity
        assert recipe(model["training"]) == (5e-5, 300, 100_000, 5000) and model["training"]["dropout"] == 0.1
        sizes = [model["architecture"][key] for key in ("num_hidden_layers", "hidden_size", "num_attention_heads")]
        assert sizes == [8, 512, 8]
        assert model["corpus"]["parameters"]["vocab_size"] == 30_000
    for cell in (cell for cell in plan.cells if cell.task.name in TABLE_6):
        training = cell.identity["finetune"]
        assert recipe(training) == TABLE_6[cell.task.name]
        assert (training["dropout"], training["head_dropout"]) == (0, 0.1)
    english, kannada = (plan.models[name][0].identity["corpus"]["reference"] for name in ("English", "Kannada"))
    assert english == plan.reference.identity != kannada


def test_the_small_study_has_the_papers_arms_and_the_figures_add_up_to_its_averages():
    scores = read_paper("chiang-lee")["scores"]
    assert [arm.published for arm in plan_of("chiang-lee-small").study_file.arms] == [*scores, "Shuffle-64"]
    assert {arm.published for arm in read_study_file("chiang-lee").arms} == set(scores)
    means = [100 * fmean(row[task][0] for task in TABLE_6) for row in scores.values()]
    printed = [20.5, 14.7, -0.2, 1.3, 2.2, 7.2, 10.7, 13.5, 14.5, 12.0, 12.4, 11.9, 9.8, 7.5, 6.4, 4.7]
    assert [mean - means[0] for mean in means[1:]] == pytest.approx(printed, abs=0.11)


@pytest.mark.slow
def test_each_kind_of_run_takes_two_steps_at_full_size(real_data, monkeypatch):
    # At this size, scoring the usual 1,000 validation rows of each pre-trained model would take minutes.
    monkeypatch.setattr(rule_learning, "validation_rows", partial(rule_scores.validation_rows, count=10))
    monkeypatch.setattr(rule_scores, "RULE_TARGETS", 10)
    for file in [*real_data.glob("glue/*/*.tsv"), *real_data.glob("paws-qqp/*")]:
        (copy := Path("data", file.relative_to(real_data))).parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(b"".join(islice(file.read_bytes().splitlines(True), 20)))
    for name in ("wikipedia-kn", "squad"):
        Path("data", name).symlink_to(real_data / name)
    Path("text.txt.gz").symlink_to(min(real_data.glob("wikipedia-en/*")))
    plan = Plan(
        read_study_file("chiang-lee"), Path("out"), DataSources(Path("data"), ("wikipedia-en=text.txt.gz",)), False
    )

    def first_runs(arm):
        return [next(iter(cell.runs.values())) for cell in plan.cells if cell.arm.name == arm]

    wanted = [*first_runs("Flat-128"), *plan.probes["Flat-128"], first_runs("Kannada")[0], first_runs("Scratch")[0]]
    folders = {need.folder for job in wanted for need in (job, *job.prerequisites)}
    Path("out/logs").mkdir(parents=True)
    for job in (job for job in plan.jobs if job.folder in folders):
        if job.stage in PREPARATION_STAGES:
            prepare(job)
        elif job.stage == "probe":
            main([*job.begin(), "--passages", "1", "--window", "2"])
        elif job.stage == "evaluate" or job.flags.get("steps") == 0:
            main(job.begin())
        else:
            main([*job.begin(), "--steps", "2", "--batch-size", "2"])
            assert logged(job.folder)[-1]["step"] == 2 and 40.5e6 < read(job.folder)["parameters"] < 41.5e6
        assert job.done
