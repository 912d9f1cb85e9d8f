"""A GPU that torch cannot use stops a run with the command that mends it. A script stands in for the driver."""

import os
from pathlib import Path

import pytest
import torch
from support.commands import SMALL, fails, read, run

pytestmark = pytest.mark.skipif(torch.cuda.is_available(), reason="this machine's own GPU works")


@pytest.fixture
def install(monkeypatch):
    def install(gpu, cuda="13.2"):
        Path("nvidia-smi").write_text(f"#!/bin/sh\necho '{gpu}'\n")
        Path("nvidia-smi").chmod(0o755)
        monkeypatch.setenv("PATH", f"{Path.cwd()}{os.pathsep}{os.environ['PATH']}")
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        monkeypatch.setattr(torch.version, "cuda", cuda)

    return install


@pytest.mark.parametrize(
    ("gpu", "cuda", "remedy"),
    [
        ("NVIDIA A100, 8.0, 550.54.15", "13.2", "/whl/cu126`"),
        ("NVIDIA H100, 9.0, 580.10", None, "/whl/cu130`"),
        ("NVIDIA B200, 10.0, 570.1", "13.2", "Update the NVIDIA driver to version 580"),
        ("Tesla K80, 3.7, 470.1", "13.2", "No build of this torch supports it"),
    ],
)
def test_a_gpu_that_torch_does_not_see_is_no_silent_run_on_the_cpu(gpu, cuda, remedy, install):
    install(gpu, cuda)
    error = fails("pretrain", SMALL, "--steps 1 --out out")
    assert remedy in error and gpu.split(",")[0] in error and error.count("\n") == 1 and not Path("out").exists()


def test_a_gpu_with_no_kernels_gets_the_build_that_has_them(install, monkeypatch):
    def ones(*arguments, **options):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device\nmore")

    install("Tesla V100, 7.0, 580.10")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "ones", ones)
    error = fails("pretrain", SMALL, "--steps 1 --out out")
    assert "no kernel image" in error and "pip install --force-reinstall torch==" in error and "/cu126" in error


def test_hiding_the_gpu_trains_on_the_cpu(install, monkeypatch):
    install("Tesla V100, 7.0, 580.10")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    run("pretrain", SMALL, "--steps 1 --out out")
    assert read("out", "run.json")["runtime"]["device"] == "cpu"
