"""Datasets from the Hugging Face Hub."""

import re
from pathlib import Path
from typing import Any, NamedTuple

lazy from datasets import load_dataset

from prelingual.errors import InputError, first_line

FILE_ENDINGS = (".txt", ".gz", ".csv", ".tsv", ".json", ".jsonl", ".parquet")


class HubDataset(NamedTuple):
    name: str
    """ORG/NAME[@REVISION]"""
    config: str | None = None
    files: dict[str, str] | None = None
    """Each split's, where the Hub would put several test files in one split."""

    @classmethod
    def parse(cls, text: str) -> HubDataset | None:
        """ORG/NAME[@REVISION][:CONFIG]. If ORG is a folder here, it is a mistyped path, and no stranger's data."""
        name, _, config = text.partition(":")
        return cls(name, config or None) if looks_like_hub_id(name) and not Path(name.split("/")[0]).exists() else None

    def __str__(self) -> str:
        return f"{self.name}:{self.config}" if self.config else self.name

    def open(self, split: str | None = None, streaming: bool = False, advice: str = "") -> Any:
        repo, revision = split_revision(self.name)
        try:
            return load_dataset(
                repo, self.config, data_files=self.files, split=split, revision=revision, streaming=streaming
            )
        except Exception as error:  # a missing repository, config or network each raise their own kind
            raise InputError(f"Cannot load {self.name} from the Hub ({first_line(error)}). {advice}".strip()) from None


def looks_like_hub_id(name: str) -> bool:
    return bool(re.fullmatch(r"\w[\w.-]*/\w[\w.-]*(@.+)?", name)) and not name.lower().endswith(FILE_ENDINGS)


def split_revision(name: str) -> tuple[str, str | None]:
    repo, _, revision = name.partition("@")
    return repo, revision or None
