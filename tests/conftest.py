"""Fixtures that many tests share: real, tiny models and data."""

import gc
import os
import tempfile
from contextlib import closing
from functools import cache
from pathlib import Path

# Set before the libraries load. No command may reach a network, or lean on a cache that an earlier one filled.
_home = tempfile.TemporaryDirectory()
os.environ |= {"HF_HOME": _home.name, "HF_HUB_OFFLINE": "1", "OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}

import pytest  # noqa: E402
from support.client import Client  # noqa: E402
from support.commands import SMALL, run  # noqa: E402
from support.data import pairs, write_stsb  # noqa: E402
from support.hub import serve  # noqa: E402
from support.models import TINY, download, write_tiny  # noqa: E402
from support.sequences import write_sequences  # noqa: E402


def pytest_collection_finish():
    gc.freeze()  # or every full collection walks the objects of torch and transformers again


def pytest_unconfigure():
    gc.unfreeze()  # or Triton's bindings report their frozen objects as leaks


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def stsb(tmp_path_factory):
    """A folder shaped like GLUE's, with made-up sentences."""
    return write_stsb(tmp_path_factory.mktemp("data"))


@pytest.fixture(scope="session")
def text(tmp_path_factory):
    """About 20,000 words of the same sentences."""
    path = tmp_path_factory.mktemp("text") / "text.txt"
    path.write_text("\n".join(f"{first} It is {second}" for first, second, _ in pairs(1500, 5)), encoding="utf-8")
    return path


@pytest.fixture(scope="session")
def sequences(tmp_path_factory):
    """A few rows of ListOps, CIFAR-10 and proteins, in their published forms."""
    return write_sequences(tmp_path_factory.mktemp("sequences"))


@pytest.fixture(scope="session")
def checkpoint(tmp_path_factory):
    """From a name in `MODELS` to its folder."""
    return cache(lambda name: write_tiny(name, tmp_path_factory.mktemp(name)) if name in TINY else Path(download(name)))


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


@pytest.fixture(scope="session")
def _stand_in(tmp_path_factory):
    with serve(tmp_path_factory.mktemp("cache")) as hub, closing(Client(hub.environment)) as hub.run:
        yield hub


@pytest.fixture
def hub(_stand_in):
    """An empty stand-in for the Hub. `hub.run` runs a command that is logged in to it."""
    _stand_in.clear()
    return _stand_in
