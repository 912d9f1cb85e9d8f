"""Whether the user may write, and what the Hub's refusals mean."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from typing import NamedTuple

from huggingface_hub import CommitOperationAdd, CommitOperationDelete, DatasetCard, get_token
from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError, OfflineModeIsEnabled
from huggingface_hub.utils import httpx

from prelingual.console import note
from prelingual.errors import InputError, RunError, require
from prelingual.model_cards.cards import CARD, is_unedited, split_card
from prelingual.publishing.contents import Files, Publisher, Release, RepositoryContents
from prelingual.publishing.remote import Remote

AGAIN = "The same command goes on from where this stopped."


def check_access(desk: Publisher) -> None:
    """As far as the account tells. A fine-grained token is tried on each repository before any upload."""
    require(get_token(), "You are not logged in to the Hub. Run `hf auth login`, or set HF_TOKEN.")
    account = desk.api.whoami()
    roles = {org["name"].lower(): org.get("roleInOrg") for org in account.get("orgs", [])}
    owners = [account["name"].lower(), *(name for name, role in roles.items() if role != "read")]
    token = account.get("auth", {}).get("accessToken", {}).get("role")
    require(token != "read", "Your token may only read. Make one that may write, and run `hf auth login`.")
    require(
        desk.owner.lower() in owners or (token == "fineGrained" and desk.owner.lower() not in roles),
        f"You have no permission to write to {desk.owner}. You may write to: {', '.join(owners)}.",
    )


@contextmanager
def hub_errors() -> Iterator[None]:
    """In our own words, since a library's message may quote a request."""
    try:
        yield
    except (OSError, RuntimeError, ValueError, httpx.HTTPError) as error:
        for cause in _causes(error):
            if isinstance(cause, HfHubHTTPError | httpx.HTTPStatusError):
                raise _refusal(cause) from None
        if any(
            isinstance(cause, httpx.TransportError | OfflineModeIsEnabled | LocalEntryNotFoundError)
            for cause in _causes(error)
        ):
            raise RunError(
                f"Cannot reach the Hub: check the network, and that HF_HUB_OFFLINE is not set. {AGAIN}"
            ) from None
        raise


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    """The client wraps a failed upload in errors of other kinds."""
    while error:
        yield error
        error = error.__cause__ or error.__context__


def _refusal(error: HfHubHTTPError | httpx.HTTPStatusError) -> Exception:
    status, said = error.response.status_code, getattr(error, "server_message", None)
    said = f": {' '.join(str(said).replace(get_token() or 'hf_', '').split())[:300].rstrip('.')}" if said else ""
    if status == 401:
        return InputError("The Hub does not accept your token. Run `hf auth login`, or correct HF_TOKEN.")
    if status == 403:
        return InputError(f"Your token has no permission to write there{said}.")
    if status == 412:
        return RunError(f"Someone changed the repository meanwhile, and nothing of theirs was replaced. {AGAIN}")
    if status == 429:
        return RunError(f"The Hub asks for a pause (429){said}. {AGAIN}")
    return RunError(f"The Hub answered {status}{said}. {AGAIN}")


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


def plan_changes(desk: Publisher, package: RepositoryContents) -> Changes:
    remote, config = package.remote, desk.config
    main = Commit(_new(package.files, remote.files()), package.removed)
    card = remote.card
    if is_unedited(card) or not split_card(card)[1].strip() or config.overwrite_card:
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


def upload(desk: Publisher, release: Release, planned: list[Changes]) -> None:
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


def _collect(desk: Publisher, title: str, planned: list[Changes]) -> None:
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
