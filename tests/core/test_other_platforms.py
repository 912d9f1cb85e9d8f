"""Commands work where Linux's signals and glibc are missing."""

import sys

import pytest
from support.commands import SMALL, read, spawn

WITHOUT_THEM = """
import enum, platform, signal, sys
import accelerate, datasets, torch  # they have their own ways on each system
for name in ("SIGUSR1", "SIGUSR2", "SIGKILL", "SIGHUP", "SIGCONT"):
    delattr(signal, name)
signal.Signals = enum.IntEnum("Signals", {name: int(getattr(signal, name)) for name in ("SIGINT", "SIGTERM")})
platform.libc_ver = lambda: ("", "")
from prelingual.commands import COMMANDS
for command in COMMANDS.values():
    command.function()
import prelingual.studies.executors.local
from prelingual.__main__ import start
start()
"""


@pytest.mark.slow
def test_every_command_imports_and_pretraining_runs():
    spawn([sys.executable, "-c", WITHOUT_THEM], "pretrain", SMALL, "--steps 1 --out out")
    assert read("out")["training"]["steps"] == 1
