"""Find out whether to use a GPU. One that this build of torch cannot use is an error, never a silent run on the CPU."""

import os
import subprocess
import warnings
from typing import NamedTuple

import torch

from prelingual.errors import InputError, first_line

HIDDEN = ("", "-1", "NoDevFiles")
"""The values of CUDA_VISIBLE_DEVICES by which a user, or Slurm, asks for the CPU."""
WHEELS = "https://download.pytorch.org/whl"
CUDA_BUILDS = (("cu130", 7.5, 99.0, 580), ("cu126", 5.0, 9.0, 525))
"""Builds of torch, each with its lowest and highest compute capability and the oldest driver that it runs on."""


class Gpu(NamedTuple):
    name: str
    capability: float
    driver: str


def has_gpu() -> bool:
    """Return whether there is a GPU to compute on, after trying it. Raise an error if there is one that fails."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in HIDDEN:
        return False
    with warnings.catch_warnings(action="ignore"):  # torch's own warnings would bury the one message
        if not torch.cuda.is_available():
            if gpu := _installed_gpu():
                raise _cannot_use(gpu, "CUDA does not start" if torch.version.cuda else "it is built for the CPU only")
            return False
        try:
            index = int(os.environ.get("LOCAL_RANK", "0")) % torch.cuda.device_count()
            torch.ones(1, device=f"cuda:{index}").sum().item()
        except RuntimeError as error:
            raise _cannot_use(_installed_gpu(), first_line(error)) from None
    return True


def _installed_gpu() -> Gpu | None:
    """Ask the driver for its first GPU, which torch may be unable to see."""
    command = ["nvidia-smi", "--query-gpu=name,compute_cap,driver_version", "--format=csv,noheader"]
    try:
        first, *_ = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
        name, capability, driver = first.rsplit(", ", 2)
        return Gpu(name, float(capability), driver)
    except OSError, ValueError, subprocess.CalledProcessError:  # there is no driver, or it has no GPU
        return None


def _cannot_use(gpu: Gpu | None, reason: str) -> InputError:
    title = f"the {gpu.name} (compute capability {gpu.capability}, driver {gpu.driver})" if gpu else "the GPU"
    return InputError(
        f"torch {torch.__version__} cannot use {title}: {reason.rstrip('.')}. {_remedy(gpu) if gpu else ''}"
        'To train on the CPU, set CUDA_VISIBLE_DEVICES="".'
    )


def _remedy(gpu: Gpu) -> str:
    """Name the build of torch that suits this GPU and driver, unless one like it is installed already."""
    builds = [(build, driver) for build, low, high, driver in CUDA_BUILDS if low <= gpu.capability <= high]
    if not builds:
        return "No build of this torch supports it. "
    build = next((build for build, driver in builds if int(gpu.driver.split(".")[0]) >= driver), None)
    if not build:
        return f"Update the NVIDIA driver to version {builds[0][1]} or later. "
    if (torch.version.cuda or "")[:2] == build[2:4]:
        return "Check with `nvidia-smi` that it is free. "
    release = torch.__version__.partition("+")[0]
    return f"Run `pip install --force-reinstall torch=={release} --index-url {WHEELS}/{build}`. "
