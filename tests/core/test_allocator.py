import platform
import sys
from pathlib import Path

import pytest
from support.commands import PRELINGUAL, spawn

from prelingual.allocator import TUNABLES

pytestmark = pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="the settings are glibc's")


@pytest.fixture
def starts(monkeypatch):
    """Runs a command, and gives the settings that each start of Python had."""
    monkeypatch.delenv("GLIBC_TUNABLES", raising=False)
    Path("site").mkdir()
    Path("site/sitecustomize.py").write_text("import os, sys\nprint(os.getenv('GLIBC_TUNABLES'), file=sys.stderr)")

    def starts(command, *parts, **environment):
        done = spawn(command, *parts, PYTHONPATH="site", **environment)
        assert "usage" in done.stdout
        return done.stderr.splitlines()

    return starts


@pytest.mark.parametrize("command", [PRELINGUAL, [Path(sys.executable).with_name("prelingual")]])
def test_only_training_starts_over_and_only_once(starts, command):
    assert starts(command, "pretrain --help") == ["None", TUNABLES]
    assert starts(command, "build --help") == starts(command) == ["None"]


def test_the_users_own_settings_stay(starts):
    assert starts(PRELINGUAL, "pretrain --help", GLIBC_TUNABLES="") == [""]


def test_a_program_that_runs_the_module_is_not_started_over(starts):
    program = "import runpy, sys; sys.argv[1:] = ['pretrain', '-h']; runpy.run_module('prelingual', None, '__main__')"
    assert starts([sys.executable, "-c", program]) == ["None"]
