"""Working out what differs between a release and the Hub, and uploading only that."""

from collections.abc import Iterator, Sequence
from itertools import batched
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from huggingface_hub import CommitOperationAdd, CommitOperationDelete, DatasetCard

from prelingual.console import note
from prelingual.errors import InputError, require
from prelingual.model_cards.cards import CARD, is_unedited, split_card
from prelingual.publishing.contents import MAX_COMMIT_FILES, Files, Publisher, Release, RepositoryContents
from prelingual.publishing.rate_limits import patiently
from prelingual.publishing.remote import Remote
from prelingual.runs import RESULT, RUN

LAST_FILES = (RUN, RESULT, CARD)
"""These say that the files beside them are complete, so they are committed after all others."""

type Edits = dict[str, Path | bytes | None]
"""The new content of each file that changes on a branch. None deletes the file."""


class Changes(NamedTuple):
    """What must change in one repository on the Hub."""

    remote: Remote
    edits: dict[str, Edits]
    """By branch. Only the branches that change are here."""
    tags: list[str]
    stale_branches: Sequence[str]

    @property
    def needed(self) -> bool:
        return bool(self.edits or self.tags or self.stale_branches)


def upload(publisher: Publisher, release: Release) -> None:
    """Check every repository, then fill one after another, and add them to the release's collection.

    A repository is created only when its turn comes, so a refusal leaves none empty but the current one.
    """
    planned = [_plan_changes(publisher, contents) for contents in release.repositories]
    to_change = [changes.remote for changes in planned if changes.needed]
    if to_change and publisher.config.license:
        _check_licence(publisher.config.license)
    for remote in (remote for remote in to_change if remote.exists):
        patiently(publisher.api.auth_check, remote.repo, repo_type=remote.kind, write=True)
    for contents, changes in zip(release.repositories, planned, strict=True):
        if contents.build:
            for part in contents.build():
                _apply(publisher, _plan_changes(publisher, part, is_checked=True))
        else:
            _apply(publisher, changes)
        print(f"{changes.remote.url}: {'published' if changes.needed else 'already up to date'}", flush=True)
    if release.collection:
        _add_to_collection(publisher, release.collection, [changes.remote for changes in planned])


def _plan_changes(publisher: Publisher, contents: RepositoryContents, is_checked: bool = False) -> Changes:
    """Compare a repository's contents with the Hub, and list the changes to make. Writes nothing.

    Changing a public repository, or one whose card was edited, is refused unless the user passed the flag for it.
    """
    remote, config = contents.remote, publisher.config
    main = _changed_files(remote, "main", contents.files) | dict.fromkeys(contents.removed)
    card = remote.card
    _, card_text = split_card(card)
    if is_unedited(card) or not card_text.strip() or config.overwrite_card:
        main |= _changed_files(remote, "main", {CARD: contents.card.encode()})
    else:
        require(
            not main and config.license in (None, remote.licence),
            f"The card of {remote.repo} was edited on the Hub, and this change needs a new one. "
            "Save the edits, and pass --overwrite-card.",
        )
        note(f"The card of {remote.repo} was edited on the Hub, and stays as it is.")
    edits = {"main": main}
    for branch, files in contents.revisions.items():
        folders = {PurePosixPath(path).parent for path in files}
        outdated = [
            path for path in remote.files(branch) if path not in files and PurePosixPath(path).parent in folders
        ]
        edits[branch] = _changed_files(remote, branch, files) | dict.fromkeys(outdated)
    changes = Changes(
        remote,
        {branch: each for branch, each in edits.items() if each},
        [tag for tag in contents.tags if tag not in remote.tags],
        contents.stale_branches,
    )
    if changes.needed and not is_checked:
        require(
            config.public or not remote.is_public,
            f"{remote.repo} is public, so everyone would see this at once. Pass --public if you want that.",
        )
    if config.public and not is_checked and remote.exists and not remote.is_public:
        note(f"{remote.repo} is private, and stays so. You can make it public in its settings on the Hub.")
    return changes


def _changed_files(remote: Remote, branch: str, files: Files) -> Edits:
    return {path: content for path, content in files.items() if not remote.holds(path, content, branch)}


def _apply(publisher: Publisher, changes: Changes) -> None:
    remote = changes.remote
    api, repo, kind = remote.api, remote.repo, remote.kind
    if not remote.exists:
        patiently(api.create_repo, repo, repo_type=kind, private=not publisher.config.public)
    heads = dict(remote.branches)
    for branch in changes.stale_branches:
        patiently(api.delete_branch, repo, branch=branch, repo_type=kind)
    first_commit = None
    for branch, edits in changes.edits.items():
        if branch != "main" and branch not in heads:
            # Branch from the empty first commit. If the upload then failed, a branch from main would show the
            # final weights under the name of an earlier step.
            first_commit = first_commit or patiently(api.list_repo_commits, repo, repo_type=kind)[-1].commit_id
            patiently(api.create_branch, repo, branch=branch, revision=first_commit, repo_type=kind)
            heads[branch] = first_commit
        for part in _commits(edits):
            heads[branch] = patiently(_commit, remote, branch, heads.get(branch), part)
    for tag in changes.tags:
        patiently(api.create_tag, repo, tag=tag, revision=heads["main"], repo_type=kind)


def _commits(edits: Edits) -> Iterator[Edits]:
    """Divide a branch's edits into commits that the Hub accepts in time. Only the first can be less than full.

    A folder's `LAST_FILES` then stay together in the last commit, unless there are more of them than a commit holds.
    """
    order = sorted(edits, key=lambda path: (PurePosixPath(path).name in LAST_FILES, path == CARD))
    for paths in reversed(list(batched(reversed(order), MAX_COMMIT_FILES, strict=False))):
        yield {path: edits[path] for path in reversed(paths)}


def _commit(remote: Remote, branch: str, parent: str | None, edits: Edits) -> str:
    """Make one commit, unless someone else has moved the branch from `parent`, and return its id."""
    operations: list[CommitOperationAdd | CommitOperationDelete] = [
        CommitOperationDelete(path) if content is None else CommitOperationAdd(path, content)
        for path, content in edits.items()
    ]
    return remote.api.create_commit(
        remote.repo,
        operations,
        commit_message="Publish with prelingual",
        repo_type=remote.kind,
        revision=branch,
        parent_commit=parent,
    ).oid


def _add_to_collection(publisher: Publisher, title: str, remotes: list[Remote]) -> None:
    api, private = publisher.api, not publisher.config.public
    collection = patiently(api.create_collection, title, namespace=publisher.owner, private=private, exists_ok=True)
    published = {(item.item_id, item.item_type) for item in collection.items}
    for remote in sorted(remotes, key=lambda remote: remote.repo != publisher.config.repo):  # results come first
        if (remote.repo, remote.kind) not in published:
            patiently(api.add_collection_item, collection.slug, remote.repo, remote.kind, exists_ok=True)
    print(f"{collection.url}: the collection")


def _check_licence(licence: str) -> None:
    """Ask the Hub whether it knows this licence id."""
    try:
        patiently(DatasetCard(f"---\nlicense: {licence}\n---\n").validate)
    except ValueError:
        raise InputError(
            f"The Hub knows no licence {licence!r}. It takes ids such as mit, apache-2.0 and cc-by-4.0."
        ) from None
