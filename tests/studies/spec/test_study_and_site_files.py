"""Study files and site files are read as documented, and their mistakes are found before any work starts."""

from pathlib import Path

import pytest
from support.commands import fails, run
from support.studies import STUDY, write_study

from prelingual.studies.executors.site import read_site
from prelingual.studies.spec.study_file import read_study_file

UNIGRAM = 'language = "unigram,vocab_size=200"'
MISTAKES = [
    ("tasks =", "task =", "Did you mean 'tasks'"),
    ('"stsb"', '"sts"', "Did you mean 'stsb'"),
    ("[0, 1]", "[0, 0]", "lists the same value twice"),
    ("[0, 1]", "[-1]", "A seed must be"),
    ("[0, 1]", "3", "finetune_seeds must be list[int], not 3"),
    ("[0, 1]", str(list(range(30_000))), "the limit is 100,000"),
    ("[0, 1]", "[0, 1", "not valid TOML"),
    ("steps = 8", 'steps = "8"', "pretrain: steps must be int"),
    ("steps = 8", "steps = true", "pretrain: steps must be int"),
    ("steps = 6", "lr = [1e-4, -1]", "--lr must be"),
    ("steps = 6", "max_length = 500", "must be from 5 to 128"),
    ("steps = 6", "max_length = 20", "do not fit in 20 tokens"),
    ("steps = 6", 'track = ["tensorbord"]', "Did you mean 'tensorboard'"),
    ("nesting-parentheses", "flat-parentheses:L7", "arms.nesting: L7 is odd"),
    ("nesting-parentheses", "bigram", "or as a study's reference"),
    ("unigram,vocab_size=200", "unigram,vocab_size=100", "has 100 embedding rows"),
    ("unigram,vocab_size=200", "unigram,max_length=20000", "up to 16,000 tokens"),
    ('language = "uni', 'langauge = "uni', "Did you mean 'language'"),
    ('language = "unigram,vocab_size=200"', 'model = "absent"', "absent is no folder"),
    ("[arms.unigram]", '[arms.unigram]\nmodel = "m"', "not both"),
    ("[arms.unigram]", '[arms.unigram]\nstages = [{language = "echo"}]', "a language or stages"),
    ("[arms.unigram]", '[arms.unigram]\nmatched = ["sorted"]', "matched must be"),
    (UNIGRAM, "stages = [{steps = 3}]", "stage 1: A stage needs a language or a task"),
    (UNIGRAM, 'stages = [{language = "echo"}, {task = "stsb"}]', "takes a generated task"),
    (UNIGRAM, 'stages = [{language = "echo"}, {language = "copy,max_length=200"}]', "positions for rows of 126"),
    (
        UNIGRAM,
        'stages = [{language = "echo,vocab_size=200"}, {language = "echo,vocab_size=300"}]',
        "embedding rows for 200",
    ),
    (
        UNIGRAM,
        'stages = [{language = "echo", objective = "causal"}, {language = "echo", objective = "mlm"}]',
        "cannot be trained with the objective mlm",
    ),
    ("tasks =", 'reference = "absent"\ntasks =', "is not a reference"),
]


@pytest.mark.parametrize(("right", "wrong", "message"), MISTAKES, ids=[message for *_, message in MISTAKES])
def test_a_mistake_anywhere_is_found_before_any_work(right, wrong, message, stsb):
    error = fails(write_study(STUDY.replace(right, wrong)), "--data", stsb)
    assert message in error and "study.toml" in error and error.count("\n") == 1
    assert not Path("runs").exists()


@pytest.mark.parametrize(("name", "runs"), [("demo", 26), ("stsb", 36)])
def test_a_dry_run_needs_no_data_and_writes_nothing(name, runs):
    assert f"{runs} to run" in run(f"study {name} --dry-run")
    assert not list(Path().iterdir())
    study_file = read_study_file(name)
    assert {stage["language"] for arm in study_file.arms for stage in arm.stages} >= {"unigram", "nesting-parentheses"}
    assert len(study_file.finetune["lr"]) >= 3 and not any(arm.finetune for arm in study_file.arms)


def test_each_warm_up_is_compared_with_its_own_control():
    study_file = read_study_file("pre-pretraining")
    languages = {arm.name: arm.stages[0]["language"] for arm in study_file.arms if arm.stages}
    compared = {languages[each["arms"][0]]: languages[each["against"][0]] for each in study_file.contrasts.values()}
    assert compared == {language: f"{language},control=unigram" for language in ("shuffle-dyck", "copy")}


def test_paths_start_from_the_study_file():
    run("build uniform,vocab_size=2000 --tokens 500 --out project/corpus")
    Path("project/s.toml").write_text('\ufefftasks = ["overlap"]\r\n[arms.mine]\r\nlanguage = "corpus:default"\r\n')
    assert "pretrain corpus:default, seed 0" in run("study project/s.toml --dry-run")


def test_a_site_files_tables_override_its_top_level():
    Path("site.toml").write_text('partition = "cpu"\naccount = "lab"\n[pretrain]\npartition = "gpu"\ngpus_per_node = 8')
    site = read_site(Path("site.toml"))
    assert [(stage["account"], stage["partition"], stage.get("gpus_per_node")) for stage in site.values()] == [
        ("lab", "gpu", 8),
        ("lab", "cpu", None),
    ]
    Path("site.toml").write_text("[finetune]\npartiton = 'gpu'")
    assert "Did you mean 'partition'" in fails("study demo --executor slurm --site site.toml")
