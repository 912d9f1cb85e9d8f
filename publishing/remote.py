"""Reading the current state of a repository on the Hub, in as few calls as possible."""

import hashlib
import json
from dataclasses import dataclass, field, replace
from functools import cached_property
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal, NamedTuple

from huggingface_hub import HfApi, RepoFile
from huggingface_hub.errors import RepositoryNotFoundError
lazy import hf_xet

from prelingual.errors import InputError
from prelingual.model_cards.cards import CARD, split_card
from prelingual.publishing.rate_limits import patiently

type Kind = Literal["dataset", "model"]


class Hash(NamedTuple):
    """How the Hub knows a file: a large one by its SHA-256 or only by its Xet hash, and a small one by its git id."""

    kind: Literal["sha256", "xet", "git"]
    value: str

    @classmethod
    def of(cls, file: RepoFile) -> Hash:
        if file.lfs:
            return cls("sha256", file.lfs.sha256)
        return cls("xet", file.xet_hash) if file.xet_hash else cls("git", file.blob_id)


@dataclass(frozen=True)
class Remote:
    """A snapshot of a repository on the Hub. One that does not exist yet has no branches."""

    repo: str
    kind: Kind
    api: HfApi
    cache: Path
    branches: dict[str, str] = field(default_factory=dict)
    """The id of the latest commit on each branch."""
    tags: frozenset[str] = frozenset()
    _trees: dict[str, dict[str, Hash]] = field(default_factory=dict)
    """The files of each commit that was listed. Later snapshots share this, and `_contents`."""
    _contents: dict[Hash, bytes] = field(default_factory=dict)

    def fetched(self) -> Remote:
        """Return this repository with its branches and tags as the Hub has them now."""
        try:
            refs = patiently(self.api.list_repo_refs, self.repo, repo_type=self.kind)
        except RepositoryNotFoundError:
            return self
        branches = {branch.name: branch.target_commit for branch in refs.branches}
        return replace(self, branches=branches, tags=frozenset(tag.name for tag in refs.tags))

    @property
    def exists(self) -> bool:
        return bool(self.branches)

    @cached_property
    def is_public(self) -> bool:
        return self.exists and not patiently(self.api.repo_info, self.repo, repo_type=self.kind).private

    @property
    def url(self) -> str:
        prefix = "datasets/" if self.kind == "dataset" else ""
        return f"{self.api.endpoint}/{prefix}{self.repo}"

    def files(self, branch: str = "main") -> dict[str, Hash]:
        """Map each file on a branch to its hash."""
        if not (commit := self.branches.get(branch)):
            return {}
        if commit not in self._trees:
            tree = patiently(
                lambda: list(self.api.list_repo_tree(self.repo, recursive=True, revision=commit, repo_type=self.kind))
            )
            files = [file for file in tree if isinstance(file, RepoFile) and file.path != ".gitattributes"]
            self._trees[commit] = {file.path: Hash.of(file) for file in files}
        return self._trees[commit]

    def holds(self, path: str, content: Path | bytes, branch: str = "main") -> bool:
        """Return whether the branch has a file with this content at this path."""
        known = self.files(branch).get(path)
        return known is not None and _hash_like(known, content) == known.value

    def read(self, path: str, tag: str | None = None) -> bytes:
        """Download a file of the main branch, or of a tag."""
        if tag:
            return self._download(path, tag)
        known = self.files()[path]
        if known not in self._contents:
            self._contents[known] = self._download(path, self.branches["main"])
        return self._contents[known]

    def read_json(self, path: str, tag: str | None = None) -> Any:
        try:
            return json.loads(self.read(path, tag))
        except ValueError:
            raise InputError(f"{path} in {self.repo} is not valid JSON any more. Restore it on the Hub.") from None

    @property
    def card(self) -> str:
        return self.read(CARD).decode(errors="replace") if CARD in self.files() else ""

    @property
    def licence(self) -> str | None:
        return split_card(self.card)[0].get("license")

    def _download(self, path: str, revision: str) -> bytes:
        found = patiently(
            lambda: self.api.hf_hub_download(
                self.repo, path, repo_type=self.kind, revision=revision, cache_dir=self.cache
            )
        )
        return Path(found).read_bytes()


def size_of(content: Path | bytes) -> int:
    return content.stat().st_size if isinstance(content, Path) else len(content)


def _hash_like(known: Hash, content: Path | bytes) -> str:
    """Hash local content in the same way as the Hub hashed a file."""
    if known.kind == "xet":
        with TemporaryDirectory() as folder:
            if isinstance(content, bytes):  # hf_xet hashes only files
                Path(folder, "content").write_bytes(content)
                content = Path(folder, "content")
            return hf_xet.hash_files([str(content)])[0].hash
    state = hashlib.sha256() if len(known.value) == 64 else hashlib.sha1()  # git has ids of both lengths
    if known.kind == "git":
        state.update(b"blob %d\0" % size_of(content))
    with content.open("rb") if isinstance(content, Path) else BytesIO(content) as file:
        return hashlib.file_digest(file, lambda: state).hexdigest()
