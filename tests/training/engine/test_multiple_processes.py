"""Real launches through accelerate, on CPU processes."""

import json
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from support.commands import (
    ACCELERATE,
    PRELINGUAL,
    ROOT,
    SMALL,
    curve,
    fails,
    predicted,
    read,
    run,
    spawn,
    weights,
    words,
)
from support.waiting import wait_until

TWO = [*ACCELERATE, "--multi_gpu", "--num_processes=2", "--main_process_port=0"]
EXACT = "--precision fp32 --log-every 1"


@pytest.fixture(autouse=True)
def _on_the_cpu(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")


def assert_alike(two, one):
    np.testing.assert_allclose(curve(two), curve(one), rtol=2e-5)
    ours = weights(two)
    for name, tensor in weights(one).items():
        # A step moves a weight by about 1e-3. Softmax ignores the keys' bias, so there Adam scales up mere rounding.
        assert np.sqrt(np.mean((ours[name] - tensor) ** 2)) < (
            1e-3 if name.endswith(("key.bias", "c_attn.bias")) else 1e-5
        ), name


def test_four_micro_batches_of_two_train_as_one_of_eight_does():
    for rows in (8, 2):
        run("pretrain", SMALL, EXACT, f"--steps 6 --micro-batch {rows} --out m{rows}")
    assert_alike("m2", "m8")


@pytest.mark.parametrize(
    "flags",
    [
        "--batch-size 7 --micro-batch 2",
        pytest.param("--batch-size 1", marks=pytest.mark.slow),
        pytest.param("--batch-size 7 --objective causal", marks=pytest.mark.slow),
    ],
)
def test_two_processes_pretrain_as_one_does(flags):
    spawn(TWO, ROOT / "training/pretrain.py", SMALL, EXACT, flags, "--steps 6 --out two")
    run("pretrain", SMALL, EXACT, flags, "--micro-batch 8 --steps 6 --out one")
    assert read("two", "run.json")["runtime"]["processes"] == 2
    assert_alike("two", "one")
    assert read("two")["metrics"]["validation"] == pytest.approx(read("one")["metrics"]["validation"], rel=1e-5)


@pytest.mark.slow
def test_two_processes_finetune_and_score_23_rows_as_23(pretrained, stsb):
    flags = ["--task stsb --micro-batch 5 --data", stsb]
    spawn(TWO, ROOT / "training/finetune.py", *flags, EXACT, "--steps 5 --out two --model", pretrained)
    run("finetune", *flags, EXACT, "--steps 5 --out one --model", pretrained)
    spawn(TWO, "-m prelingual evaluate --model two --out scored", *flags)
    assert read("two", "run.json")["runtime"]["processes"] == 2
    assert_alike("two", "one")
    assert read("scored", "run.json")["runtime"]["processes"] == 2
    tables = [predicted(out) for out in ("one", "two", "scored")]
    assert tables[1].shape == (23, 3) and read("scored")["metrics"]["validation"]["n"] == 23
    np.testing.assert_allclose(tables[1:], [tables[0]] * 2, atol=1e-4)


@pytest.mark.slow
def test_two_processes_stop_together_and_one_can_resume():
    flags = words(SMALL, EXACT, "--steps 150")
    launcher = subprocess.Popen([*TWO, ROOT / "training/pretrain.py", *flags, "--out", "model"])
    metrics_log = Path("model/metrics.jsonl")
    wait_until(lambda: metrics_log.exists() and metrics_log.stat().st_size)
    launcher.send_signal(signal.SIGTERM)
    launcher.wait(60)
    [checkpoint] = Path("model/checkpoints").iterdir()
    assert json.loads((checkpoint / "checkpoint.json").read_text())["progress"]["step"] == curve("model")[-1][0]
    run("pretrain", *flags, "--out model")
    run("pretrain", *flags, "--out one")
    assert read("model", "run.json")["earlier_runtimes"][0]["processes"] == 2
    np.testing.assert_allclose(curve("model"), curve("one"), rtol=1e-3)


@pytest.mark.slow
def test_a_launch_that_formed_no_group_is_refused(monkeypatch, pretrained):
    monkeypatch.setenv("WORLD_SIZE", "2")  # this process has long been a group of one
    assert "formed a group of 1" in fails("pretrain --out model")
    assert "did not form one group" in spawn(PRELINGUAL, "pretrain --out model", status=2).stderr
    assert not Path("model").exists()


@pytest.mark.slow
def test_two_commands_cannot_write_to_one_folder():
    flags = words("pretrain", SMALL, "--steps 1000000 --out model")
    first = subprocess.Popen([*PRELINGUAL, *flags])
    try:
        wait_until(Path("model/metrics.jsonl").exists)
        assert "Another command is writing" in fails(*flags)
        assert "Another command is writing" in fails(*flags, "--overwrite")
        assert first.poll() is None
    finally:
        first.kill()
