"""Publishing: `prelingual publish`, or `python evaluation/publish.py` with the same flags."""

from pathlib import Path
from tempfile import TemporaryDirectory

from prelingual.errors import require
from prelingual.publishing.config import PublishConfig
from prelingual.publishing.contents import Publisher, Release, require_no_secrets
from prelingual.publishing.dataset_release import dataset_release
from prelingual.publishing.dry_run import preview
from prelingual.publishing.language_release import languages_release
from prelingual.publishing.model_release import model_release
from prelingual.publishing.study_release import study_release
from prelingual.publishing.upload import check_access, hub_errors, plan_changes, upload
from prelingual.runs import read_result, read_run

RELEASES = frozendict(
    dataset=dataset_release,
    pretrain=model_release,
    finetune=model_release,
    study=study_release,
    languages=languages_release,
)
"""For each kind of folder, the function that lists what goes up."""


def publish(config: PublishConfig) -> list[str]:
    """Everything is packed and checked before the first write. Returns the repositories."""
    packager = RELEASES[_kind(config)]
    with TemporaryDirectory() as scratch, hub_errors():
        desk = Publisher(config, Path(scratch))
        if not config.dry_run:
            check_access(desk)
        release: Release = packager(desk)
        for package in release.packages:
            require_no_secrets(package, config.folder)
        if config.dry_run:
            preview(release, config)
        else:
            upload(desk, release, [plan_changes(desk, package) for package in release.packages])
    return [package.remote.repo for package in release.packages]


def _kind(config: PublishConfig) -> str:
    folder = config.folder
    if not folder.is_dir():
        kind = "languages"
    elif run := read_run(folder):
        kind = run["stage"]
        require(kind != "build", f"{folder} is one config. Publish its dataset, {folder.absolute().parent}.")
        require(kind in RELEASES, f"{folder} holds a {kind} run. Only datasets, models and studies are published.")
        require(read_result(folder), f"The run in {folder} has not finished. Run its command again to resume it.")
    else:
        kind = "dataset"
        require(any(folder.glob("*/run.json")), f"{folder} holds no dataset, model or study that prelingual made.")
    for flag, kinds in {
        "suffix": ["dataset"],
        "base": ["pretrain", "finetune"],
        "scratch": ["finetune"],
        "data": ["languages"],
        "word_pairs": ["dataset", "study", "languages"],
    }.items():
        require(
            not getattr(config, flag) or kind in kinds,
            f"--{flag.replace('_', '-')} has no meaning for {folder}: see --help.",
        )
    return kind
