"""Working out what differs between a release and the Hub, and uploading only that."""

from collections.abc import Sequence
from typing import NamedTuple

from huggingface_hub import CommitOperationAdd, CommitOperationDelete, DatasetCard

from prelingual.console import note
from prelingual.errors import InputError, require
from prelingual.model_cards.cards import CARD, is_unedited, split_card
from prelingual.publishing.contents import Files, Publisher, Release, RepositoryContents, has_hash
from prelingual.publishing.remote import Remote


class Commit(NamedTuple):
    added: Files
    removed: Sequence[str]

    @property
    def is_empty(self) -> bool:
        return not self.added and not self.removed


class Changes(NamedTuple):
    """What must change in one repository on the Hub."""

    remote: Remote
    commits: dict[str, Commit]
    """One commit for each branch that changes."""
    tags: list[str]
    stale_branches: Sequence[str]

    @property
    def needed(self) -> bool:
        return bool(self.commits or self.tags or self.stale_branches)


def plan_changes(publisher: Publisher, contents: RepositoryContents) -> Changes:
    """Compare a repository's contents with the Hub, and list the changes to make. Writes nothing.

    Changing a public repository, or one whose card was edited, is refused unless the user passed the flag for it.
    """
    remote = contents.remote
    config = publisher.config
    main = Commit(_changed_files(contents.files, remote.files()), contents.removed)
    card = remote.card
    _, card_text = split_card(card)
    if is_unedited(card) or not card_text.strip() or config.overwrite_card:
        main.added.update(_changed_files({CARD: contents.card.encode()}, remote.files()))
    else:
        require(
            main.is_empty and config.license in (None, remote.licence),
            f"The card of {remote.repo} was edited on the Hub, and this change needs a new one. "
            "Save the edits, and pass --overwrite-card.",
        )
        note(f"The card of {remote.repo} was edited on the Hub, and stays as it is.")
    commits = {"main": main}
    for branch, files in contents.revisions.items():
        commits[branch] = Commit(
            _changed_files(files, remote.files(branch)), sorted(remote.files(branch).keys() - files.keys())
        )
    changes = Changes(
        remote,
        {branch: commit for branch, commit in commits.items() if not commit.is_empty},
        [tag for tag in contents.tags if tag not in remote.tags],
        contents.stale_branches,
    )
    require(
        remote.private or config.public or not changes.needed,
        f"{remote.repo} is public, so everyone would see this at once. Pass --public if you want that.",
    )
    if remote.exists and remote.private and config.public:
        note(f"{remote.repo} is private, and stays so. You can make it public in its settings on the Hub.")
    return changes


def upload(publisher: Publisher, release: Release, planned: list[Changes]) -> None:
    """Make the planned changes on the Hub, and add the repositories to the release's collection."""
    api = publisher.api
    to_change = [changes.remote for changes in planned if changes.needed]
    if to_change and publisher.config.license:
        _check_licence(publisher.config.license)
    # Check and create every repository first, so that a missing permission stops the command before any upload.
    for remote in (remote for remote in to_change if remote.exists):
        api.auth_check(remote.repo, repo_type=remote.kind, write=True)
    for remote in (remote for remote in to_change if not remote.exists):
        api.create_repo(remote.repo, repo_type=remote.kind, private=not publisher.config.public)
    for changes in planned:
        _apply(changes)
        print(f"{changes.remote.url}: {'published' if changes.needed else 'already up to date'}", flush=True)
    if release.collection:
        _add_to_collection(publisher, release.collection, planned)


def _changed_files(files: Files, published: dict[str, str]) -> Files:
    return {name: content for name, content in files.items() if not has_hash(content, published.get(name))}


def _apply(changes: Changes) -> None:
    remote = changes.remote
    api, repo, kind = remote.api, remote.repo, remote.kind
    heads = dict(remote.branches)
    for branch in changes.stale_branches:
        api.delete_branch(repo, branch=branch, repo_type=kind)
    for branch, commit in changes.commits.items():
        if branch != "main" and branch not in heads:
            # Branch from the empty first commit. If the upload then failed, a branch from main would show the
            # final weights under the name of an earlier step.
            heads[branch] = api.list_repo_commits(repo, repo_type=kind)[-1].commit_id
            api.create_branch(repo, branch=branch, revision=heads[branch], repo_type=kind)
        operations: list[CommitOperationAdd | CommitOperationDelete] = [
            *(CommitOperationAdd(name, content) for name, content in commit.added.items()),
            *(CommitOperationDelete(name) for name in commit.removed),
        ]
        heads[branch] = api.create_commit(
            repo,
            operations,
            commit_message="Publish with prelingual",
            repo_type=kind,
            revision=branch,
            parent_commit=heads.get(branch),
        ).oid
    for tag in changes.tags:
        api.create_tag(repo, tag=tag, revision=heads["main"], repo_type=kind)


def _add_to_collection(publisher: Publisher, title: str, planned: list[Changes]) -> None:
    collection = publisher.api.create_collection(
        title, namespace=publisher.owner, private=not publisher.config.public, exists_ok=True
    )
    published = {(item.item_id, item.item_type) for item in collection.items}
    for remote in (changes.remote for changes in [planned[-1], *planned[:-1]]):  # a study's results come first
        if (remote.repo, remote.kind) not in published:
            publisher.api.add_collection_item(collection.slug, remote.repo, remote.kind, exists_ok=True)
    print(f"{collection.url}: the collection")


def _check_licence(licence: str) -> None:
    """Ask the Hub whether it knows this licence id."""
    try:
        DatasetCard(f"---\nlicense: {licence}\n---\n").validate()
    except ValueError:
        raise InputError(
            f"The Hub knows no licence {licence!r}. It takes ids such as mit, apache-2.0 and cc-by-4.0."
        ) from None
