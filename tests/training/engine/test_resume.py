"""Stopping and resuming within this process. test_resume_after_kill.py does the same with real kills."""

import errno
import os
import signal
from pathlib import Path

import pytest
from support.commands import SMALL, curve, fails, read, run, same_weights, snapshot

from prelingual.training.engine import checkpoints
from prelingual.training.engine.step import TrainingStep

# About 25 rows at 8 a step: step 5 is inside the second epoch, and step 12 inside the fourth.
PRETRAIN = f"pretrain {SMALL} --tokens 300 --steps 12 --dropout 0.1 --log-every 3"


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    out = tmp_path_factory.mktemp("unbroken")
    run(PRETRAIN, "--out", out)
    return out


@pytest.fixture
def steps(monkeypatch):
    """The steps taken, and `steps.at[n]`, something to do once during step n."""

    class Steps(list):
        at = None

    taken, take = Steps(), TrainingStep.__call__
    taken.at = {}

    def watched(self, batch, step):
        taken.append(step + 1)
        taken.at.pop(step + 1, lambda: None)()
        return take(self, batch, step)

    monkeypatch.setattr(TrainingStep, "__call__", watched)
    return taken


def crash():
    raise OSError("power cut")


def saved():
    return sorted(path.name for path in Path("model/checkpoints").iterdir())


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGUSR1, signal.SIGINT])
def test_a_signal_saves_and_the_same_command_resumes(number, steps, unbroken):
    steps.at[5] = lambda: os.kill(os.getpid(), number)
    assert "Stopped after step 5" in fails(PRETRAIN, "--out model", status=1)
    assert "has not finished" in fails("finetune --model model --task overlap")
    run(PRETRAIN, "--out model")
    assert steps == list(range(1, 13))
    assert same_weights("model", unbroken) and curve("model") == curve(unbroken)


@pytest.mark.parametrize(
    "flags",
    [
        "--objective causal",
        "--architecture gpt-neox --layers 1 --width 16 --language copy+echo",
        "--from {}",
        "--tokens 9000",
        "--preset tiny",
    ],
)
def test_other_kinds_of_runs_resume_too(flags, steps, pretrained):
    command = f"{PRETRAIN} {flags.format(pretrained)} --out"
    run(command, "whole")
    steps.at[5] = lambda: os.kill(os.getpid(), signal.SIGTERM)
    fails(command, "model", status=1)
    run(command, "model")
    assert same_weights("model", "whole") and curve("model") == curve("whole")


def test_fine_tuning_resumes_too(steps, pretrained, stsb):
    command = ["finetune --task stsb --epochs 3 --dropout 0.1 --model", pretrained, "--data", stsb, "--out"]
    run(*command, "whole")
    steps.at[6] = lambda: os.kill(os.getpid(), signal.SIGTERM)
    fails(*command, "model", status=1)
    run(*command, "model")
    assert same_weights("model", "whole") and read("model")["metrics"] == read("whole")["metrics"]


@pytest.mark.parametrize("file", ["model.safetensors", "optimizer.safetensors", "muon.safetensors", "checkpoint.json"])
def test_a_damaged_checkpoint_falls_back_to_the_one_before(file, steps, unbroken):
    steps.at[10] = crash
    fails(PRETRAIN, "--save-every 2 --out model", status=1)
    assert saved() == ["step-6", "step-8"]
    path = Path("model/checkpoints/step-8", file)
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)
    with Path("model/metrics.jsonl").open("a") as metrics_log:
        metrics_log.write('{"step": 1')
    steps.clear()
    run(PRETRAIN, "--out model")
    assert steps[0] == 7
    assert same_weights("model", unbroken) and curve("model") == curve(unbroken)


def test_a_full_disk_costs_no_earlier_checkpoint(steps, unbroken, monkeypatch):
    def full(tensors, path):
        path.write_bytes(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as disk:
        steps.at[5] = lambda: disk.setattr(checkpoints, "save_file", full)
        assert "No space left" in fails(PRETRAIN, "--save-every 2 --out model", status=1)
    assert saved() == ["step-2", "step-4"]
    run(PRETRAIN, "--out model")
    assert same_weights("model", unbroken)


def test_a_change_of_runtime_is_recorded(steps):
    steps.at[5] = lambda: os.kill(os.getpid(), signal.SIGTERM)
    fails(PRETRAIN, "--micro-batch 2 --out model", status=1)
    run(PRETRAIN, "--micro-batch 4 --out model")
    run_file = read("model", "run.json")
    assert [runtime["micro_batch"] for runtime in (*run_file["earlier_runtimes"], run_file["runtime"])] == [2, 4]


@pytest.mark.parametrize("mode", ["full", "layernorm"])
def test_the_best_validated_step_is_the_one_tested_also_after_a_stop(mode, steps, checkpoint, sequences, monkeypatch):
    monkeypatch.setattr("prelingual.training.finetune.measure", lambda *_: {2: 0.1, 4: 0.9, 6: 0.9, 8: 0.5}[steps[-1]])
    command = f"finetune --task cifar10 --mode {mode} --batch-size 2 --lr 0.01 --data"
    inputs = sequences, "--model", checkpoint("bert")
    steps.at[7] = lambda: os.kill(os.getpid(), signal.SIGTERM)
    fails(command, *inputs, "--steps 8 --validate-every 2 --out model", status=1)
    run(command, *inputs, "--steps 8 --validate-every 2 --out model")
    run(command, *inputs, "--steps 4 --out shorter")  # the rate is constant, so it is the same run as far as it goes
    assert read("model")["training"]["best_step"] == 4
    tested, shorter = (
        {name: data for name, data in snapshot(folder).items() if name.endswith((".safetensors", ".csv"))}
        for folder in ("model", "shorter")
    )
    assert tested == shorter
