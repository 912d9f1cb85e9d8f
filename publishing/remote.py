"""Reading the current state of a repository on the Hub."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from huggingface_hub import HfApi, RepoFile
from huggingface_hub.errors import RepositoryNotFoundError

from prelingual.errors import InputError
from prelingual.model_cards.cards import CARD, split_card

type Kind = Literal["dataset", "model"]


@dataclass(frozen=True)
class Remote:
    """A snapshot of a repository on the Hub. One that does not exist yet has no branches."""

    repo: str
    kind: Kind
    api: HfApi
    cache: Path
    private: bool = True
    branches: dict[str, str] = field(default_factory=dict)
    """The id of the latest commit on each branch."""
    tags: frozenset[str] = frozenset()
    _trees: dict[str, dict[str, str]] = field(default_factory=dict)

    def fetched(self) -> Remote:
        """Return this repository with its visibility, branches and tags as the Hub has them now."""
        try:
            private = bool(self.api.repo_info(self.repo, repo_type=self.kind).private)
        except RepositoryNotFoundError:
            return self
        refs = self.api.list_repo_refs(self.repo, repo_type=self.kind)
        branches = {branch.name: branch.target_commit for branch in refs.branches}
        return Remote(
            self.repo, self.kind, self.api, self.cache, private, branches, frozenset(tag.name for tag in refs.tags)
        )

    @property
    def exists(self) -> bool:
        return bool(self.branches)

    @property
    def url(self) -> str:
        prefix = "datasets/" if self.kind == "dataset" else ""
        return f"{self.api.endpoint}/{prefix}{self.repo}"

    def files(self, branch: str = "main") -> dict[str, str]:
        """Map each file on a branch to its hash: SHA-256 for a file in LFS, and git's blob id for any other."""
        if branch in self.branches and branch not in self._trees:
            tree = self.api.list_repo_tree(
                self.repo, recursive=True, revision=self.branches[branch], repo_type=self.kind
            )
            files = [file for file in tree if isinstance(file, RepoFile) and file.path != ".gitattributes"]
            self._trees[branch] = {file.path: file.lfs.sha256 if file.lfs else file.blob_id for file in files}
        return self._trees.get(branch, {})

    def read(self, path: str, revision: str | None = None) -> bytes:
        found = self.api.hf_hub_download(
            self.repo, path, repo_type=self.kind, revision=revision or self.branches["main"], cache_dir=self.cache
        )
        return Path(found).read_bytes()

    def read_json(self, path: str, revision: str | None = None) -> Any:
        try:
            return json.loads(self.read(path, revision))
        except ValueError:
            raise InputError(f"{path} in {self.repo} is not valid JSON any more. Restore it on the Hub.") from None

    @property
    def card(self) -> str:
        return self.read(CARD).decode(errors="replace") if CARD in self.files() else ""

    @property
    def licence(self) -> str | None:
        return split_card(self.card)[0].get("license")
