"""SIGKILL, again and again, must change nothing in what a command finally writes."""

import multiprocessing
import os
import random
import signal
import subprocess
import time
from pathlib import Path

import pytest
from support.commands import PRELINGUAL, SMALL, curve, read, run, same_weights, snapshot, spawn, words
from support.studies import STUDY, finished, write_study
from support.waiting import wait_until

from prelingual.cli import main

pytestmark = pytest.mark.slow
FLAGS = "--steps 150 --dropout 0.1 --save-every 2 --log-every 1 --out"


def start(*parts):
    """In a fresh process that has its imports done, which saves minutes over 40 starts."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["prelingual.training.pretrain", "prelingual.training.finetune", "numba"])
    process = context.Process(target=main, args=(words(*parts),))
    process.start()
    return process


def saved_step():
    return max((int(path.name[5:]) for path in Path("killed/checkpoints").glob("step-*")), default=0)


def saving_after(step):
    return any(int(path.name.split(".")[1][5:]) > step for path in Path("killed/checkpoints").glob(".step-*.partial"))


def staged_bytes():
    try:
        return sum(shard.stat().st_size for shard in Path("killed/.default.partial").glob("*.parquet"))
    except FileNotFoundError:  # the new build is clearing what the last one left
        return 0


@pytest.mark.parametrize("stage", ["pretrain", "finetune"])
def test_twenty_kills_end_in_the_same_weights(stage, pretrained, stsb):
    tuning = ["--task stsb --batch-size 8 --model", pretrained, "--data", stsb]
    command = [stage, *([SMALL, "--tokens 2000"] if stage == "pretrain" else tuning), FLAGS]
    rng, inside_a_save = random.Random(0), 0
    for kill in range(20):
        before, process = saved_step(), start(*command, "killed")
        wait_until(lambda before=before: saved_step() > before, pause=0.001)
        if kill % 2:
            wait_until(lambda: saving_after(saved_step()), pause=0)
        else:
            time.sleep(rng.uniform(0, 0.03))
        process.kill()
        process.join()
        assert process.exitcode == -signal.SIGKILL
        inside_a_save += saving_after(saved_step())
    assert inside_a_save >= 5
    run(*command, "killed")
    run(*command, "unbroken")
    assert same_weights("killed", "unbroken") and curve("killed") == curve("unbroken")
    assert read("killed")["metrics"] == read("unbroken")["metrics"]
    assert snapshot("killed").keys() == snapshot("unbroken").keys()


def test_a_killed_build_ends_in_the_same_files():
    command = "build nesting-parentheses --tokens 30000000 --out"
    for size in (0, 10**6, 10**7):
        process = subprocess.Popen([*PRELINGUAL, *words(command, "killed")])
        wait_until(lambda size=size: staged_bytes() > size, pause=0.001)
        process.kill()
        assert process.wait() == -signal.SIGKILL
        assert not Path("killed/default").exists()
    run(command, "killed")
    run(command, "unbroken")
    assert snapshot("killed") == snapshot("unbroken")


def test_a_killed_study_ends_in_the_same_scores(stsb):
    command = words(write_study(STUDY.replace("steps = 8", "steps = 100, save_every = 10")), "--data", stsb, "--out")
    moments = [lambda: any(Path("killed").glob("pretrain/*/checkpoints/step-*")), lambda: len(finished("killed")) > 3]
    for moment, kill in zip(moments, (os.killpg, os.kill), strict=True):  # with its runs, and then leaving them behind
        process = subprocess.Popen([*PRELINGUAL, *command, "killed"], start_new_session=True)
        wait_until(moment)
        kill(process.pid, signal.SIGKILL)
        assert process.wait() == -signal.SIGKILL
    for out in ("killed", "unbroken"):
        spawn(PRELINGUAL, *command, out)
    for name in ("results.csv", "report.md"):
        assert Path("killed", name).read_bytes() == Path("unbroken", name).read_bytes()
