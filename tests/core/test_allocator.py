"""Restarting the process with glibc's allocator settings."""

import platform
import sys
from pathlib import Path

import pytest
from support.commands import PRELINGUAL, spawn

from prelingual.allocator import TUNABLES

pytestmark = pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="the settings are glibc's")


@pytest.fixture
def tunables_per_start(monkeypatch):
    """A function that runs a command and returns GLIBC_TUNABLES as it was at each start of Python."""
    monkeypatch.delenv("GLIBC_TUNABLES", raising=False)
    Path("site").mkdir()
    Path("site/sitecustomize.py").write_text("import os, sys\nprint(os.getenv('GLIBC_TUNABLES'), file=sys.stderr)")

    def tunables_per_start(command, *parts, **environment):
        done = spawn(command, *parts, PYTHONPATH="site", **environment)
        assert "usage" in done.stdout
        return done.stderr.splitlines()

    return tunables_per_start


@pytest.mark.parametrize("command", [PRELINGUAL, [Path(sys.executable).with_name("prelingual")]])
def test_only_training_commands_restart_and_only_once(tunables_per_start, command):
    assert tunables_per_start(command, "pretrain --help") == ["None", TUNABLES]
    assert tunables_per_start(command, "build --help") == tunables_per_start(command) == ["None"]


def test_the_users_own_tunables_are_kept(tunables_per_start):
    assert tunables_per_start(PRELINGUAL, "pretrain --help", GLIBC_TUNABLES="") == [""]


def test_a_program_that_runs_the_module_is_not_restarted(tunables_per_start):
    program = "import runpy, sys; sys.argv[1:] = ['pretrain', '-h']; runpy.run_module('prelingual', None, '__main__')"
    assert tunables_per_start([sys.executable, "-c", program]) == ["None"]
