"""The package works when it is installed from a wheel, and when `accelerate launch` starts it."""

import sys
from pathlib import Path

import pytest
from support.commands import ACCELERATE, ROOT, logged, read, spawn
from support.simulated import differences
from support.studies import results

pytestmark = pytest.mark.slow
PIP = [sys.executable, "-m", "pip"]
OFFLINE = "--quiet --no-index --no-deps --no-build-isolation"


def test_a_wheel_built_from_git_runs_the_demo_and_shows_the_effect():
    spawn(PIP, "wheel", OFFLINE, f"git+{ROOT.as_uri()}")
    spawn(PIP, "install", OFFLINE, "--target site", *Path().glob("*.whl"))
    installed = {"PYTHONPATH": str(Path("site").resolve()), "OMP_NUM_THREADS": "2"}
    where = spawn([sys.executable, "-c", "import prelingual; print(prelingual.__file__)"], **installed).stdout
    assert where.startswith(installed["PYTHONPATH"])
    spawn(["site/bin/prelingual"], "study demo", **installed)
    scores = {row["arm"]: float(row["value"]) for row in results("runs/demo") if row["metric"] == "spearmanr"}
    assert scores["nesting-parentheses"] - scores["scratch"] >= 0.4
    assert float(differences("runs/demo")["nesting-parentheses", "overlap"]["low"]) > 0


def test_accelerate_launch_needs_no_flags():
    spawn(ACCELERATE, ROOT / "training/pretrain.py")
    [folder] = Path("runs").iterdir()
    scores = read(folder)["metrics"]["validation"]
    assert logged(folder)[-1]["step"] == 1700 and scores["masked_loss"] < scores["unigram_entropy"] - 2
