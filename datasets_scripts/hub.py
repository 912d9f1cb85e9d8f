"""Datasets from the Hugging Face Hub."""

import re
from typing import Any

from prelingual.errors import InputError, first_line


def looks_like_hub_id(name: str) -> bool:
    return bool(re.fullmatch(r"\w[\w.-]*/\w[\w.-]*(@.+)?", name)) and not name.endswith((".txt", ".gz", ".csv", ".tsv"))


def split_revision(name: str) -> tuple[str, str | None]:
    repo, _, revision = name.partition("@")
    return repo, revision or None


def open_hub_dataset(name: str, config: str | None, split: str, streaming: bool = False, advice: str = "") -> Any:
    from datasets import load_dataset

    repo, revision = split_revision(name)
    try:
        return load_dataset(repo, config, split=split, revision=revision, streaming=streaming)
    except Exception as error:  # a missing repository, config or network each raise their own kind
        raise InputError(f"Cannot load {name} from the Hub ({first_line(error)}). {advice}".strip()) from None
