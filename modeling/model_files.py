"""Where a model's files are, in the user's folders or the Hub's cache, and which weights they hold. No torch."""

from pathlib import Path
from typing import NamedTuple

from huggingface_hub import snapshot_download

from prelingual.datasets_scripts.readers.hub import looks_like_hub_id, split_revision
from prelingual.datasets_scripts.tokenization.tokenizer import TOKENIZER_FILES
from prelingual.digests import digest, digest_file
from prelingual.errors import InputError, first_line, require, suggestion
from prelingual.files import read_json
from prelingual.runs import RESULT, RUN, Json

ADAPTER, ADAPTER_CONFIG, BASE = "adapter_model.safetensors", "adapter_config.json", "base"
ADAPTER_LINK = "prelingual.json"
"""What an adapter's own files leave out: where its base is, that base's digest, and the settings of its head."""
MODEL_FILES = ("config.json", "model.safetensors", *TOKENIZER_FILES)
ADAPTER_FILES = (ADAPTER, ADAPTER_CONFIG, ADAPTER_LINK)
HUB_FILES = [
    *("config.json", "model*.safetensors*", "tokenizer*.json", "vocab.json", "vocab.txt", "merges.txt"),
    *(*ADAPTER_FILES, RUN, RESULT),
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


def model_digest(folder: Path) -> str:
    if (folder / ADAPTER_LINK).is_file():
        return digest([read_json(folder / ADAPTER_LINK)["digest"], digest_file(folder / ADAPTER)])
    return weights_digest(folder)


def weights_digest(folder: Path) -> str:
    return digest([digest_file(file) for file in sorted(folder.glob("model*.safetensors"))])


def base_of(name: str, folder: Path, link: Json, offline: bool = False) -> Path:
    """Beside the adapter as it was, or else where it lay then: either may have been moved without the other."""
    config = read_json(folder / ADAPTER_CONFIG)
    require(
        config.get("peft_type") == "LN_TUNING" and (folder / ADAPTER).is_file(), f"{name} has no {ADAPTER} of norms."
    )
    if "hub" in link:
        places = [locate(link["hub"], offline).folder]
    else:
        places = [folder / link["base"], Path(config["base_model_name_or_path"])]
    for place in places:
        if weights_digest(place) == link["digest"]:
            return place
    raise InputError(
        f"{name} is an adapter for {link.get('hub', places[-1])}, which is missing or has other weights now."
    )
