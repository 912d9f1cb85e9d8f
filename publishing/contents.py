"""What a stage hands over to be published."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from huggingface_hub import HfApi, get_token
from huggingface_hub.errors import HFValidationError
from huggingface_hub.utils import validate_repo_id

from prelingual.errors import InputError, require
from prelingual.model_cards.cards import CARD
from prelingual.publishing.config import PublishConfig
from prelingual.publishing.remote import Kind, Remote
from prelingual.runs import Json

Files = dict[str, Path | bytes]
"""By their paths in the repository."""


@dataclass(frozen=True)
class RepositoryContents:
    """What one repository is to hold."""

    remote: Remote
    card: str
    files: Files
    removed: Sequence[str] = ()
    """Our own files that the new ones outdate."""
    tags: list[str] = field(default_factory=list)
    revisions: dict[str, Files] = field(default_factory=dict)
    dropped: Sequence[str] = ()
    """Branches that belong to a run that this one replaces."""
    estimated: dict[str, int] = field(default_factory=dict)
    """In a dry run: the estimated bytes of each file that was not built."""
    text_revealed: Sequence[str] = ()
    """What it shows of natural text, such as its vocabulary."""


class Release(NamedTuple):
    packages: list[RepositoryContents]
    """Each comes after those that it points to."""
    collection: str | None = None
    caveats: Sequence[str] = ()
    """For a dry run to print: where it may differ from the real thing."""


class Publisher:
    """Where packages are made up: the user's wishes, a folder for files on their way, and a view of the Hub."""

    def __init__(self, config: PublishConfig, scratch: Path) -> None:
        self.config, self.scratch, self.api = config, scratch, HfApi()
        self.owner, _, self.name = config.repo.partition("/")
        self._remotes: dict[tuple[str, str], Remote] = {}
        _require_valid(config.repo)

    def look(self, repo: str, kind: Kind) -> Remote:
        """A dry run asks the Hub nothing, and takes every repository for new."""
        if (repo, kind) not in self._remotes:
            _require_valid(repo)
            new = Remote(repo, kind, self.api, self.scratch / "cache")
            self._remotes[repo, kind] = new if self.config.dry_run else new.fetched()
        return self._remotes[repo, kind]

    def licence(self, remote: Remote) -> str | None:
        """Only ever one that the user chose, now or before."""
        return self.config.license or remote.licence

    def require_replaceable(self, remote: Remote, is_ours: bool, holds: str) -> None:
        require(
            is_ours or self.config.overwrite or remote.files().keys() <= {"README.md"},
            f"{remote.repo} holds {holds}. Choose another --repo, or replace it with --overwrite.",
        )


def as_json(value: Any) -> bytes:
    return (json.dumps(value, indent=2) + "\n").encode()


def public_record(run: Json, files: Sequence[str]) -> bytes:
    """A `run.json` with only the keys that are known to hold no path: its `inputs` say where things lay."""
    kept = {key: run[key] for key in ("format", "stage", "id", "recipe", "runtime", "versions") if key in run}
    return as_json({**kept, "files": sorted(files), "private": []})


def _require_valid(repo: str) -> None:
    try:
        validate_repo_id(repo)
    except HFValidationError as error:
        raise InputError(f"{repo!r} cannot name a repository. {error}") from None


TOKEN = rb"hf_[A-Za-z0-9]{30,}"
NUMBERS_ALONE = (".safetensors", ".parquet")


def require_no_secrets(package: RepositoryContents, folder: Path) -> None:
    tokens = [TOKEN, *(re.escape(token.encode()) for token in [get_token()] if token and len(token) >= 8)]
    places = [place for place in (Path.home(), Path.cwd(), folder.resolve().parent) if place != place.parent]
    secrets = {
        "a token of the Hub": b"|".join(tokens),
        "a path on this machine": b"|".join(rb"(?<![\w.-])" + re.escape(f"{place}/".encode()) for place in places),
    }
    for files in ({CARD: package.card.encode(), **package.files}, *package.revisions.values()):
        for name, content in files.items():
            if not name.endswith(NUMBERS_ALONE):
                text = (content.read_bytes() if isinstance(content, Path) else content).replace(b"\\", b"")
                for what, pattern in secrets.items():
                    require(
                        not (pattern and re.search(pattern, text)),
                        f"{name} would show {what}, so nothing was published. "
                        "Look for it in the names of arms, tasks and classes.",
                    )
