"""Where a model's files are: in the user's folder, or in the Hub's cache."""

from pathlib import Path
from typing import NamedTuple

from huggingface_hub import snapshot_download

from prelingual.datasets_scripts.hub import looks_like_hub_id, split_revision
from prelingual.errors import InputError, first_line, require, suggestion

HUB_FILES = [
    *("config.json", "model*.safetensors*", "tokenizer*.json", "vocab.json", "vocab.txt", "merges.txt"),
    *("adapter_config.json", "adapter_model.safetensors", "prelingual.json", "run.json", "result.json"),
]


class Location(NamedTuple):
    folder: Path
    repo: str | None = None

    @property
    def commit(self) -> str | None:
        return self.repo and self.folder.name

    def __str__(self) -> str:
        """A name that gives these very files again, from the cache with no network."""
        return f"{self.repo}@{self.commit}" if self.repo else str(self.folder)


def locate(name: str, offline: bool = False) -> Location:
    path = Path(name)
    if path.is_dir():
        return Location(path)
    near = suggestion(name, [str(file.parent) for file in path.parent.glob("*/config.json")])
    require(looks_like_hub_id(name), f"The model {name} is no folder, and no Hub id (ORG/NAME).{near}")
    repo, revision = split_revision(name)
    try:
        folder = snapshot_download(repo, revision=revision, allow_patterns=HUB_FILES, local_files_only=offline)
    except Exception as error:  # a missing repository, revision or network each raise their own kind
        raise InputError(
            f"The model {name} is no folder, and the Hub did not give it ({first_line(error)}).{near}"
        ) from None
    return Location(Path(folder), repo)
