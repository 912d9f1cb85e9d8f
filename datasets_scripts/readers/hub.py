"""Naming and loading datasets on the Hugging Face Hub."""

import re
from pathlib import Path
from typing import Any, NamedTuple

lazy from datasets import load_dataset

from prelingual.errors import InputError, first_line

FILE_ENDINGS = (".txt", ".gz", ".csv", ".tsv", ".json", ".jsonl", ".parquet")


class HubDataset(NamedTuple):
    """A dataset on the Hub, and the part of it to load."""

    name: str
    """The repository, as ORG/NAME[@REVISION]."""
    config: str | None = None
    files: dict[str, str] | None = None
    """The file of each split. It is needed where the Hub would put several test files in one split."""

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
            return load_dataset(
                repo, self.config, data_files=self.files, split=split, revision=revision, streaming=streaming
            )
        except Exception as error:  # a missing repository, config or network each raise their own kind
            raise InputError(f"Cannot load {self.name} from the Hub ({first_line(error)}). {advice}".strip()) from None


def looks_like_hub_id(name: str) -> bool:
    """Whether `name` has the form ORG/NAME[@REVISION] and does not end like a data file."""
    return bool(re.fullmatch(r"\w[\w.-]*/\w[\w.-]*(@.+)?", name)) and not name.lower().endswith(FILE_ENDINGS)


def split_revision(name: str) -> tuple[str, str | None]:
    """Split REPO[@REVISION] into the repository and the revision, which is None if absent."""
    repo, _, revision = name.partition("@")
    return repo, revision or None
