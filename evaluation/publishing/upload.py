"""Writing to the Hub, in an order that leaves nothing misleading wherever it stops."""

from huggingface_hub import CommitOperationAdd, CommitOperationDelete, DatasetCard

from prelingual.errors import InputError
from prelingual.evaluation.publishing.changes import Changes
from prelingual.evaluation.publishing.packages import Desk, Release


def upload(desk: Desk, release: Release, planned: list[Changes]) -> None:
    api, needed = desk.api, [changes for changes in planned if changes.any]
    if needed and desk.config.license:
        _check_licence(desk.config.license)
    # Every refusal comes before the first upload.
    for remote in (changes.remote for changes in needed if changes.remote.branches):
        api.auth_check(remote.repo, repo_type=remote.kind, write=True)
    for remote in (changes.remote for changes in needed if not changes.remote.branches):
        api.create_repo(remote.repo, repo_type=remote.kind, private=not desk.config.public)
    for changes in planned:
        _apply(changes)
        print(f"{changes.remote.url}: {'published' if changes.any else 'already up to date'}", flush=True)
    if release.collection:
        _collect(desk, release.collection, planned)


def _apply(changes: Changes) -> None:
    remote = changes.remote
    api, repo, kind, heads = remote.api, remote.repo, remote.kind, dict(remote.branches)
    for branch in changes.dropped:
        api.delete_branch(repo, branch=branch, repo_type=kind)
    for branch, commit in changes.commits.items():
        if branch != "main" and branch not in heads:
            # From the empty first commit: a copy of main would pass the last step off as this one.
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


def _collect(desk: Desk, title: str, planned: list[Changes]) -> None:
    collection = desk.api.create_collection(title, namespace=desk.owner, private=not desk.config.public, exists_ok=True)
    there = {(item.item_id, item.item_type) for item in collection.items}
    for remote in (changes.remote for changes in [planned[-1], *planned[:-1]]):  # a study's results lead
        if (remote.repo, remote.kind) not in there:
            desk.api.add_collection_item(collection.slug, remote.repo, remote.kind, exists_ok=True)
    print(f"{collection.url}: the collection")


def _check_licence(licence: str) -> None:
    try:
        DatasetCard(f"---\nlicense: {licence}\n---\n").validate()
    except ValueError:
        raise InputError(
            f"The Hub knows no licence {licence!r}. It takes ids such as mit, apache-2.0 and cc-by-4.0."
        ) from None
