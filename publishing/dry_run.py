"""`publish --dry-run`: printing the cards, files, commits and sizes that would be uploaded."""

from collections import Counter, defaultdict
from math import ceil

from rich.filesize import decimal

from prelingual.console import print_table
from prelingual.model_cards.cards import CARD
from prelingual.publishing.config import PublishConfig
from prelingual.publishing.contents import MAX_COMMIT_FILES, Release, RepositoryContents
from prelingual.publishing.remote import size_of


def preview(release: Release, config: PublishConfig) -> None:
    summary, commits, total_bytes = [], 0, 0
    for contents in release.repositories:
        remote = contents.remote
        branches = {"main": {CARD: contents.card.encode(), **contents.files}, **contents.revisions}
        sizes = {
            (branch, name): size_of(content) for branch, files in branches.items() for name, content in files.items()
        }
        sizes |= {("main", name): size for name, size in contents.estimated_bytes.items()}
        print(f"==== {remote.kind} {remote.repo} ====\n\n{contents.card}")
        print_table(
            ["Branch", "File", "Size"],
            [[branch, name, _size(size, name in contents.estimated_bytes)] for (branch, name), size in sizes.items()],
        )
        total = _size(sum(sizes.values()), bool(contents.estimated_bytes))
        own_commits = _count_commits(contents)
        summary.append([remote.repo, remote.kind, str(len(sizes)), str(own_commits), total, " ".join(contents.tags)])
        commits += own_commits
        total_bytes += sum(sizes.values())
    print_table(["Repository", "Kind", "Files", "Commits", "Size", "Tags"], summary)
    is_estimate = any(contents.estimated_bytes for contents in release.repositories)
    print(f"In all: {len(summary):,} repositories, {commits:,} commits and {_size(total_bytes, is_estimate)}.")
    if release.collection:
        print(f"The collection {release.collection} would link them.")
    if is_estimate:
        print(
            "No dataset was built. Sizes marked ~ are estimated from one block of rows, as are the token counts and "
            "statistics in their cards. For a large task, the real card will show different sample rows."
        )
    for caveat in release.caveats:
        print(caveat)
    _print_text_revealed(release)
    print(
        f"New repositories would be {'public' if config.public else 'private'}. Nothing was written, and the Hub was "
        "not asked what it already holds."
    )


def _count_commits(contents: RepositoryContents) -> int:
    """Each branch is committed by itself, and so is each config that is built for the upload. The 1 is the card."""
    main = [len(contents.files)]
    if contents.build:
        main = list(Counter(path.partition("/")[0] for path in [*contents.files, *contents.estimated_bytes]).values())
    sizes = [*(files + 1 for files in main), *map(len, contents.revisions.values())]
    return sum(ceil(files / MAX_COMMIT_FILES) for files in sizes)


def _size(size: int, is_estimate: bool) -> str:
    return f"~{decimal(size)}" if is_estimate else decimal(size)


def _print_text_revealed(release: Release) -> None:
    """Say which repositories would reveal something of a natural text, and what."""
    repos = defaultdict(list)
    for contents in release.repositories:
        if contents.text_revealed:
            repos[", ".join(contents.text_revealed)].append(contents.remote.repo)
    for what, names in repos.items():
        print(f"From natural text, {', '.join(names)} would hold: {what}.")
