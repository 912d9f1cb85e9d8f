"""What must change on the Hub for a repository to hold its package, and whether that is allowed."""

import hashlib
from collections.abc import Sequence
from io import BytesIO
from pathlib import Path
from typing import NamedTuple

from prelingual.console import note
from prelingual.errors import require
from prelingual.evaluation.publishing.packages import Desk, Files, Package
from prelingual.evaluation.publishing.remote import Remote
from prelingual.model_cards.seals import CARD, is_untouched, split_card


class Commit(NamedTuple):
    added: Files
    removed: Sequence[str]


class Changes(NamedTuple):
    remote: Remote
    commits: dict[str, Commit]
    """By branch."""
    tags: list[str]
    dropped: Sequence[str]

    @property
    def any(self) -> bool:
        return bool(self.commits or self.tags or self.dropped)


def plan_changes(desk: Desk, package: Package) -> Changes:
    remote, config = package.remote, desk.config
    main = Commit(_new(package.files, remote.files()), package.removed)
    card = remote.card
    if is_untouched(card) or not split_card(card)[1].strip() or config.overwrite_card:
        main.added.update(_new({CARD: package.card.encode()}, remote.files()))
    else:
        require(
            not any(main) and config.license in (None, remote.licence),
            f"The card of {remote.repo} was edited on the Hub, and this change needs a new one. "
            "Save the edits, and pass --overwrite-card.",
        )
        note(f"The card of {remote.repo} was edited on the Hub, and stays as it is.")
    commits = {"main": main}
    for branch, files in package.revisions.items():
        commits[branch] = Commit(_new(files, remote.files(branch)), sorted(remote.files(branch).keys() - files.keys()))
    changes = Changes(
        remote,
        {branch: commit for branch, commit in commits.items() if any(commit)},
        [tag for tag in package.tags if tag not in remote.tags],
        package.dropped,
    )
    require(
        remote.private or config.public or not changes.any,
        f"{remote.repo} is public, so everyone would see this at once. Pass --public if that is meant.",
    )
    if remote.branches and remote.private and config.public:
        note(f"{remote.repo} is private, and stays so. Its settings on the Hub can change that.")
    return changes


def has_hash(content: Path | bytes, known: str | None) -> bool:
    if known is None:
        return False
    state = hashlib.sha256() if len(known) == 64 else hashlib.sha1(b"blob %d\0" % size_of(content))
    with content.open("rb") if isinstance(content, Path) else BytesIO(content) as file:
        return hashlib.file_digest(file, lambda: state).hexdigest() == known


def size_of(content: Path | bytes) -> int:
    return content.stat().st_size if isinstance(content, Path) else len(content)


def _new(files: Files, there: dict[str, str]) -> Files:
    return {name: content for name, content in files.items() if not has_hash(content, there.get(name))}
