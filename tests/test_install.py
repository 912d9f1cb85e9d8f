"""The package works when it is installed from a wheel, and when `accelerate launch` starts it."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support.commands import ACCELERATE, ROOT, logged, read, spawn
from support.simulated import differences
from support.studies import results
from support.waiting import wait_until

pytestmark = pytest.mark.slow
PIP = [sys.executable, "-m", "pip"]
OFFLINE = "--quiet --no-index --no-deps --no-build-isolation"


def test_a_wheel_built_from_git_runs_the_demo_and_shows_the_effect():
    spawn(PIP, "wheel", OFFLINE, f"git+{ROOT.as_uri()}")
    spawn(PIP, "install", OFFLINE, "--target site", *Path().glob("*.whl"))
    installed = {"PYTHONPATH": str(Path("site").resolve()), "OMP_NUM_THREADS": "2"}
    where = spawn([sys.executable, "-c", "import prelingual; print(prelingual.__file__)"], **installed).stdout
    assert where.startswith(installed["PYTHONPATH"])
    # The uni-gram arm takes nearly half of the demo's time, and is no part of the effect.
    demo = Path("site/prelingual/studies/builtin/demo.toml")
    demo.write_text(demo.read_text().replace('[arms.unigram]\nlanguage = "unigram"\n', ""))
    spawn(["site/bin/prelingual"], "study demo", **installed)
    scores = {row["arm"]: float(row["value"]) for row in results("runs/demo") if row["metric"] == "spearmanr"}
    assert scores["nesting-parentheses"] - scores["scratch"] >= 0.4
    assert float(differences("runs/demo")["nesting-parentheses", "overlap"]["low"]) > 0


def test_accelerate_launch_needs_no_flags():
    """The demo shows that such a run learns, so this one is stopped once it is training."""
    with subprocess.Popen([*ACCELERATE, ROOT / "training/pretrain.py"], start_new_session=True) as launch:
        try:
            wait_until(lambda: any(file.stat().st_size for file in Path().glob("runs/*/metrics.jsonl")))
        finally:
            os.killpg(launch.pid, signal.SIGKILL)
    [folder] = Path("runs").iterdir()
    assert read(folder, "run.json")["recipe"]["training"]["steps"] == 1700 and logged(folder)[0]["step"] == 20
