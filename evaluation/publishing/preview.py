"""`publish --dry-run`: all that would go up."""

from rich.filesize import decimal

from prelingual.console import print_table
from prelingual.evaluation.config import PublishConfig
from prelingual.evaluation.publishing.changes import size_of
from prelingual.evaluation.publishing.packages import Release
from prelingual.model_cards.seals import CARD


def preview(release: Release, config: PublishConfig) -> None:
    summary = []
    for package in release.packages:
        remote, branches = package.remote, {"main": {CARD: package.card.encode(), **package.files}, **package.revisions}
        sizes = [
            (branch, name, size_of(content)) for branch, files in branches.items() for name, content in files.items()
        ]
        print(f"==== {remote.kind} {remote.repo} ====\n\n{package.card}")
        print_table(["Branch", "File", "Size"], [[branch, name, decimal(size)] for branch, name, size in sizes])
        total = decimal(sum(size for *_, size in sizes))
        summary.append([remote.repo, remote.kind, str(len(sizes)), total, " ".join(package.tags)])
    print_table(["Repository", "Kind", "Files", "Size", "Tags"], summary)
    if release.collection:
        print(f"The collection {release.collection} would link them.")
    print(
        f"New repositories would be {'public' if config.public else 'private'}. Nothing was written, and the Hub was "
        "not asked what it already holds."
    )
