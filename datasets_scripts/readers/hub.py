"""Naming and loading datasets on the Hugging Face Hub."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

lazy from datasets import load_dataset
lazy from filelock import FileLock
lazy from huggingface_hub import cached_assets_path, hf_hub_download, is_offline_mode

from prelingual.digests import digest
from prelingual.errors import InputError, first_line, require
from prelingual.files import read_json, write_json

FILE_ENDINGS = (".txt", ".gz", ".csv", ".tsv", ".json", ".jsonl", ".parquet")


class HubDataset(NamedTuple):
    """A dataset on the Hub, and the part of it to load."""

    name: str
    """The repository, as ORG/NAME[@REVISION]."""
    config: str | None = None
    files: dict[str, str] | None = None
    """The CSV file of each split. It is needed where the Hub would put several test files in one split."""

    @classmethod
    def parse(cls, text: str) -> HubDataset | None:
        """Parse ORG/NAME[@REVISION][:CONFIG], or return None if the text is not a Hub id.

        If ORG is also a local folder, the text is taken for a mistyped path, so that a stranger's dataset is not loaded
        by accident.
        """
        name, _, config = text.partition(":")
        if not looks_like_hub_id(name) or Path(name.split("/")[0]).exists():
            return None
        return cls(name, config or None)

    def __str__(self) -> str:
        return f"{self.name}:{self.config}" if self.config else self.name

    def open(self, split: str | None = None, streaming: bool = False, advice: str = "") -> Any:
        """Call `load_dataset`. If that fails, the error message ends with `advice`."""
        repo, revision = split_revision(self.name)
        try:
            if not self.files:
                return load_dataset(repo, self.config, split=split, revision=revision, streaming=streaming)
            # Given `data_files` in a repository, `datasets` would not find its cache again offline.
            files = {
                name: hf_hub_download(repo, file, repo_type="dataset", revision=revision)
                for name, file in self.files.items()
            }
            return load_dataset("csv", data_files=files, split=split)
        except Exception as error:  # a missing repository, config or network each raise their own kind
            raise InputError(f"Cannot load {self.name} from the Hub ({first_line(error)}). {advice}".strip()) from None


def kept_for_offline_use(name: str, key: object, stream: Callable[[], list[str]]) -> list[str]:
    """Stream texts from the Hub dataset `name`, and keep a copy under `key`. Offline, return that copy.

    `datasets` never caches a stream, and a cluster's jobs may have no network.
    """
    file = cached_assets_path("prelingual", "streamed") / f"{digest([name, key])}.json"
    if is_offline_mode():
        require(file.is_file(), f"Cannot load {name} from the Hub while offline. Run this once with a network first.")
        return read_json(file)
    texts = stream()
    with FileLock(file.with_suffix(".lock")):
        write_json(file, texts)
    return texts


def looks_like_hub_id(name: str) -> bool:
    """Whether `name` has the form ORG/NAME[@REVISION] and does not end like a data file."""
    return bool(re.fullmatch(r"\w[\w.-]*/\w[\w.-]*(@.+)?", name)) and not name.lower().endswith(FILE_ENDINGS)


def split_revision(name: str) -> tuple[str, str | None]:
    """Split REPO[@REVISION] into the repository and the revision, which is None if absent."""
    repo, _, revision = name.partition("@")
    return repo, revision or None
