"""What a release consists of: repositories and their files, and the check that they contain no secrets."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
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

TOKEN_PATTERN = rb"hf_[A-Za-z0-9]{30,}"
MAX_COMMIT_FILES = 100
"""The Hub advises no more, since a larger commit may time out."""
BINARY_SUFFIXES = (".safetensors", ".parquet")
"""Files of these types are not searched for secrets: they hold weights, counts or generated rows."""

type Files = dict[str, Path | bytes]
"""Files to upload, keyed by their path in the repository. Each is a local file or its content."""


@dataclass(frozen=True)
class RepositoryContents:
    """What one repository should hold once it is published."""

    remote: Remote
    card: str
    files: Files
    removed: Sequence[str] = ()
    """Files that prelingual published earlier and that are now out of date."""
    tags: list[str] = field(default_factory=list)
    revisions: dict[str, Files] = field(default_factory=dict)
    """The files of each branch other than main."""
    stale_branches: Sequence[str] = ()
    """Branches to delete, because they belong to a run that this one replaces."""
    estimated_bytes: dict[str, int] = field(default_factory=dict)
    """The estimated size of each file that has not been built."""
    build: Callable[[], Iterator[RepositoryContents]] | None = None
    """If there are such files, these contents serve only for checks and dry runs. This builds the real ones, a
    dataset config at a time, and deletes each when the next is asked for."""
    text_revealed: Sequence[str] = ()
    """What the repository reveals of a natural text, such as its vocabulary."""


class Release(NamedTuple):
    """Everything that one `publish` command uploads."""

    repositories: list[RepositoryContents]
    """In the order of upload: each comes after the repositories that it refers to."""
    collection: str | None = None
    """The title of a Hub collection that lists the repositories."""
    caveats: Sequence[str] = ()
    """Notes for a dry run to print, on how its output may differ from a real upload."""


class Publisher:
    """The state of one `publish` command: its config, a temporary folder, and a cached view of the Hub."""

    def __init__(self, config: PublishConfig, scratch: Path) -> None:
        self.config = config
        self.scratch = scratch
        self.api = HfApi()
        self.owner, _, self.name = config.repo.partition("/")
        self._remotes: dict[tuple[str, str], Remote] = {}
        _require_valid(config.repo)

    def remote(self, repo: str, kind: Kind) -> Remote:
        """Look up a repository on the Hub. A dry run makes no request, and treats every repository as new."""
        if (repo, kind) not in self._remotes:
            _require_valid(repo)
            new = Remote(repo, kind, self.api, self.scratch / "cache")
            self._remotes[repo, kind] = new if self.config.dry_run else new.fetched()
        return self._remotes[repo, kind]

    def licence(self, remote: Remote) -> str | None:
        """Return the value of `--license`, or else the licence that the repository already states, if any."""
        return self.config.license or remote.licence

    def require_replaceable(self, remote: Remote, is_ours: bool, holds: str) -> None:
        """Refuse a repository with other content, which `holds` describes, unless `--overwrite` is set."""
        require(
            is_ours or self.config.overwrite or remote.files().keys() <= {"README.md"},
            f"{remote.repo} holds {holds}. Choose another --repo, or replace it with --overwrite.",
        )


def as_json(value: Any) -> bytes:
    return (json.dumps(value, indent=2) + "\n").encode()


def public_run_json(run: Json, files: Sequence[str]) -> bytes:
    """Return a `run.json` that is safe to publish.

    Only keys that never contain a local path are kept. `inputs`, for one, is dropped.
    """
    safe = {key: run[key] for key in ("format", "stage", "id", "recipe", "runtime", "versions") if key in run}
    return as_json({**safe, "files": sorted(files), "private": []})


def require_no_secrets(contents: RepositoryContents, folder: Path) -> None:
    """Raise an `InputError` if a card or text file contains a Hub token or a local path."""
    tokens = [TOKEN_PATTERN]
    own_token = get_token()
    if own_token and len(own_token) >= 8:
        tokens.append(re.escape(own_token.encode()))
    local_folders = [path for path in (Path.home(), Path.cwd(), folder.resolve().parent) if path != path.parent]
    secrets = {
        "a token for the Hub": b"|".join(tokens),
        "a path on this machine": b"|".join(rb"(?<![\w.-])" + re.escape(f"{path}/".encode()) for path in local_folders),
    }
    for files in ({CARD: contents.card.encode(), **contents.files}, *contents.revisions.values()):
        for name, content in files.items():
            if name.endswith(BINARY_SUFFIXES):
                continue
            text = content.read_bytes() if isinstance(content, Path) else content
            text = text.replace(b"\\", b"")  # Markdown and LaTeX escape the underscore of a token
            for what, pattern in secrets.items():
                require(
                    not (pattern and re.search(pattern, text)),
                    f"{name} would show {what}, so nothing was published. "
                    "Look for it in the names of arms, tasks and classes.",
                )


def _require_valid(repo: str) -> None:
    try:
        validate_repo_id(repo)
    except HFValidationError as error:
        raise InputError(f"{repo!r} cannot name a repository. {error}") from None
