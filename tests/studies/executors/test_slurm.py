"""Studies on a real Slurm cluster. Run these with `.ci/with-slurm make test-all`."""

import os
import re
import signal
import subprocess
from pathlib import Path

import pytest
from support.commands import PRELINGUAL, curve, spawn, words
from support.languages import write_language
from support.studies import STUDY, results, write_study
from support.waiting import wait_until

pytestmark = [
    pytest.mark.slow,
    pytest.mark.xdist_group("slurm"),  # they count the jobs in one queue
    pytest.mark.skipif("PRELINGUAL_TEST_SLURM" not in os.environ, reason="needs the cluster of .ci/with-slurm"),
]
SITE = """
partition = "main"
setup = ["touch set-up-ran"]

[pretrain]
time = 30
"""


def queue(fields):
    return spawn(["squeue", "--noheader", "--array", f"--format={fields}"]).stdout.splitlines()


def test_a_study_beyond_the_sites_limits_gives_the_local_results_through_a_requeue_and_a_second_start(
    stsb, monkeypatch
):
    """The cluster takes arrays of 3, and the account `small` may queue 4 of the study's 10 jobs."""
    variables = {"ACCOUNT": "small", "TIMELIMIT": "2:00:00", "PARTITION": "absent", "JOB_NAME": "mine"}
    for name, value in variables.items():
        monkeypatch.setenv(f"SBATCH_{name}", value)
    with_a_file = STUDY.replace("nesting-parentheses", write_language())
    study = write_study('preset = "tiny"\n' + with_a_file.replace("steps = 8", "steps = 1200, dropout = 0.1"))
    Path("site.toml").write_text(SITE)
    command = words(study, "--executor slurm --site site.toml --out slurm --data", stsb)
    first = subprocess.Popen([*PRELINGUAL, *command], stderr=subprocess.PIPE, text=True)
    assert any("takes no more jobs" in line for line in first.stderr)
    first.send_signal(signal.SIGINT)
    assert first.wait(30) == 1 and "submit the other 6" in first.stderr.read()
    jobs = [line.split() for line in queue("%i %l %E")]
    assert sorted(limit for _, limit, _ in jobs) == ["2:00:00"] * 2 + ["30:00"] * 2 and set(queue("%a")) == {"small"}
    assert all(after.startswith("afterany") for _, limit, after in jobs if limit == "2:00:00")

    # Send Slurm's warning of the time limit when the first pre-training run is half done.
    wait_until(
        lambda: any(len(curve(file.parent)) >= 30 for file in Path("slurm").glob("pretrain/unigram*/metrics.jsonl"))
    )
    spawn(["scancel", "--signal=USR2", min(id for id, limit, _ in jobs if limit == "30:00")])

    second = spawn(PRELINGUAL, *command).stderr
    assert "already in Slurm's queue" in second and sum(map(int, re.findall(r"Submitted (\d+)", second))) == 6
    [log] = Path("slurm/logs").glob("pretrain-unigram*")
    assert "Stopped after step" in log.read_text() and "Resuming after step" in log.read_text()
    assert Path("set-up-ran").exists()

    spawn(PRELINGUAL, study, "--out local --data", stsb)
    assert len(results("local")) == 16
    assert Path("slurm/results.csv").read_bytes() == Path("local/results.csv").read_bytes()


def test_each_stage_waits_for_the_one_before():
    stages = '[{ language = "echo" }, { task = "overlap,train=40", steps = 1 }, { language = "copy" }]'
    write_study(f'tasks = ["overlap,train=40"]\npretrain.steps = 2\narms.a.stages = {stages}')
    printed = spawn(PRELINGUAL, "study study.toml --executor slurm --out out").stderr
    assert re.findall(r"Submitted 1 runs of (\w+)", printed) == ["pretrain", "taught", "pretrain", "finetune"]
    assert len(results("out")) == 2


def test_options_that_slurm_refuses_are_one_message():
    Path("site.toml").write_text('partition = "absent"')
    error = spawn(PRELINGUAL, "study demo --executor slurm --site site.toml", status=1).stderr
    assert "Slurm refused" in error and "partition" in error and "Traceback" not in error
