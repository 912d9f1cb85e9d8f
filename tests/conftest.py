"""Fixtures that many tests share: real, tiny models and data."""

import os
import tempfile
from pathlib import Path

# Set before the libraries load. No test may reach a network, or lean on a cache that an earlier one filled.
_home = tempfile.TemporaryDirectory()
os.environ |= {"HF_HOME": _home.name, "HF_HUB_OFFLINE": "1", "OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}

import pytest  # noqa: E402
from support.commands import SMALL, run  # noqa: E402
from support.data import write_stsb  # noqa: E402


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def stsb(tmp_path_factory):
    """A folder shaped like GLUE's, with made-up sentences."""
    return write_stsb(tmp_path_factory.mktemp("data"))


@pytest.fixture(scope="session")
def real_data():
    folder = Path(os.environ.get("PRELINGUAL_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not (folder / "glue" / "STS-B").is_dir():
        pytest.skip("set PRELINGUAL_TEST_DATA to a folder that holds glue/STS-B")
    return folder


@pytest.fixture(scope="session")
def reference(tmp_path_factory, stsb):
    out = tmp_path_factory.mktemp("reference")
    run("reference --task stsb --vocab-size 150 --data", stsb, "--out", out)
    return out


@pytest.fixture(scope="session")
def pretrained(tmp_path_factory):
    """With an integer tokenizer."""
    out = tmp_path_factory.mktemp("pretrained")
    run("pretrain", SMALL, "--steps 10 --out", out)
    return out


@pytest.fixture(scope="session")
def finetuned(tmp_path_factory, pretrained, stsb):
    out = tmp_path_factory.mktemp("finetuned")
    run("finetune --task stsb --steps 10 --batch-size 8 --model", pretrained, "--data", stsb, "--out", out)
    return out
