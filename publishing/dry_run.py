"""`publish --dry-run`: all that would go up."""

from collections import defaultdict

from rich.filesize import decimal

from prelingual.console import print_table
from prelingual.model_cards.cards import CARD
from prelingual.publishing.config import PublishConfig
from prelingual.publishing.contents import Release
from prelingual.publishing.upload import size_of


def preview(release: Release, config: PublishConfig) -> None:
    summary = []
    for package in release.packages:
        remote, branches = package.remote, {"main": {CARD: package.card.encode(), **package.files}, **package.revisions}
        sizes = {
            (branch, name): size_of(content) for branch, files in branches.items() for name, content in files.items()
        }
        sizes |= {("main", name): size for name, size in package.estimated.items()}
        print(f"==== {remote.kind} {remote.repo} ====\n\n{package.card}")
        print_table(
            ["Branch", "File", "Size"],
            [[branch, name, _size(size, name in package.estimated)] for (branch, name), size in sizes.items()],
        )
        total = _size(sum(sizes.values()), bool(package.estimated))
        summary.append([remote.repo, remote.kind, str(len(sizes)), total, " ".join(package.tags)])
    print_table(["Repository", "Kind", "Files", "Size", "Tags"], summary)
    if release.collection:
        print(f"The collection {release.collection} would link them.")
    if any(package.estimated for package in release.packages):
        print(
            "No dataset was built. Sizes marked ~ are estimated from one block of rows, as are the token counts and "
            "statistics in their cards. A large task's card shows other first rows than the real one will."
        )
    for caveat in release.caveats:
        print(caveat)
    _print_text_revealed(release)
    print(
        f"New repositories would be {'public' if config.public else 'private'}. Nothing was written, and the Hub was "
        "not asked what it already holds."
    )


def _size(size: int, is_estimate: bool) -> str:
    return "~" * is_estimate + decimal(size)


def _print_text_revealed(release: Release) -> None:
    repos = defaultdict(list)
    for package in release.packages:
        if package.text_revealed:
            repos[", ".join(package.text_revealed)].append(package.remote.repo)
    for what, names in repos.items():
        print(f"From natural text, {', '.join(names)} would hold: {what}.")
