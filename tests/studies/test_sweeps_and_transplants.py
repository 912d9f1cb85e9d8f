"""A study sweeps a value, takes parts from other arms seed for seed, and scores attention heads."""

import csv
from pathlib import Path

import pytest
from support.commands import fails, read, run
from support.simulated import differences
from support.studies import write_study

from prelingual.studies.planning.plan import Plan
from prelingual.studies.spec.data_sources import DataSources
from prelingual.studies.spec.study_file import read_study_file

SETTINGS = """
tasks = ["overlap,vocab_size=100,train=64"]
pretrain_seeds = [0, 1]
pretrain = { steps = 2, batch_size = 4, tokens = 2000, max_length = 12, layers = 1, keep_every = 1 }
finetune = { steps = 2, batch_size = 4 }
"""
FLAT = '[arms.flat]\nlanguage = "flat-parentheses:L{L},vocab_size=100"\nsweep.L = [2, 4]\n'


def plan(arms):
    write_study(SETTINGS + arms)
    return Plan(read_study_file("study.toml"), Path("out"), DataSources(None, ()), fetch=False)


def test_a_grid_has_an_arm_for_each_point_whose_control_has_the_same_values():
    planned = plan(
        '[arms.scratch]\nsweep."pretrain.width" = [32, 64]\n'
        + FLAT
        + 'sweep.pretrain.width = [32, 64]\nmatched = ["shuffled"]\n'
        + '[contrasts]\nall = { arms = ["flat"], against = ["flat, shuffled"] }'
    )
    arms = {arm.name: arm for arm in planned.study_file.arms}
    assert len(arms) == 2 + 4 + 4 and len(planned.study_file.contrasts["all"]["against"]) == 4
    for width in (32, 64):
        name, scratch = f"flat, L=4, pretrain.width={width}", f"scratch, pretrain.width={width}"
        assert arms[name].control == arms[f"{name}, shuffled"].control == scratch
        assert (
            planned.models[name][1].sizes["hidden_size"] == planned.models[scratch][None].sizes["hidden_size"] == width
        )
        assert planned.models[name][1].identity["corpus"]["parameters"]["block"] == 4
    assert "flat-parentheses:L4" in run("study study.toml --dry-run")


@pytest.mark.parametrize(
    ("arms", "message"),
    [
        ('[arms.a]\nlanguage = "unigram"\nsweep.steps = [1, 2]', "sweep.steps sets nothing"),
        (FLAT + 'sweep."pretrain.stpes" = [1, 2]', "Did you mean 'steps'"),
        (FLAT + 'sweep."pretrain.steps" = [1, "many"]', "steps must be int"),
        (FLAT + 'sweep."pretrain.steps" = [1]\npretrain.steps = 3', "both set and swept"),
        (FLAT + 'sweep."finetune.train_rows" = [100, 200]', "would have the same runs"),
        (FLAT.replace("2, 4", "2, 2"), "same value twice"),
        (FLAT.replace("[2, 4]", "2"), "must list at least one value"),
        (FLAT + "sweep.a = [1]\nsweep.b = [1]", "one or two keys"),
        (FLAT + '[arms.b]\nlanguage = "unigram"\ncontrol = "flat"', "flat is a sweep with no point that matches"),
        (FLAT + '[arms.b]\nfinetune.transfer = ["mlp=flta"]', "flta"),
        (FLAT + '[arms.b]\nfinetune.transfer = ["mlp"]', "each part must name its source"),
        (
            FLAT + '[arms.b]\nlanguage = "unigram"\npretrain.width = 64\nfinetune.transfer = "mlp=flat, L=2"',
            "Cannot transfer mlp from flat, L=2 to b: their width is 128 and 64",
        ),
    ],
)
def test_a_mistake_stops_the_study_before_any_run(arms, message):
    assert message in fails(write_study(SETTINGS + arms), "--out out") and not Path("out").exists()


def test_a_study_with_a_sweep_a_transplant_and_an_analysis_ends_in_a_report():
    arms = 'analyze.against = "flat, L=2"\narms.scratch = {}\n' + FLAT
    arms += '[arms.mixed]\nfinetune.transfer = ["attention=flat, L=2", "mlp=flat, L=4"]\n'
    run(write_study(SETTINGS + arms), "--out out")
    assert len(list(Path("out/pretrain").iterdir())) == 5 and len(list(Path("out/analyze").iterdir())) == 4

    with Path("out/results.csv").open() as file:
        runs = {
            (line["arm"], line["pretrain_seed"]): read(Path("out", line["run"]), "run.json")
            for line in csv.DictReader(file)
        }
    for seed in "01":
        near, far = (runs[f"flat, L={length}", seed]["recipe"]["model"] for length in (2, 4))
        assert runs["mixed", seed]["recipe"]["transfer"] == {"attention": near, "mlp": far}
    assert {name for name, _ in differences()} == {"flat, L=2", "flat, L=4", "mixed"}

    report = Path("out/report.md").read_text()
    assert "parts transferred (attention / mlp against not set)" in report and "Previous-token" in report
    assert all(f"figures/{name}.svg" in report for name in ("sweep-1", "heads-2", "heads-over-time", "cka"))
    assert all(text in Path("out/figures/sweep-1.svg").read_text() for text in ("scratch", "Best shortcut", ">L<"))
    assert "--overwrite" in fails(write_study(SETTINGS + arms.replace(', "mlp=flat, L=4"', "")), "--out out")
