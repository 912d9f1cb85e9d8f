"""The `prelingual publish` command. `python evaluation/publish.py` runs it too, with the same flags."""

from pathlib import Path
from tempfile import TemporaryDirectory

from prelingual.errors import require
from prelingual.publishing.access import check_access, hub_errors
from prelingual.publishing.config import PublishConfig
from prelingual.publishing.contents import Publisher, Release, require_no_secrets
from prelingual.publishing.dataset_release import dataset_release
from prelingual.publishing.dry_run import preview
from prelingual.publishing.language_release import SUITE, languages_release, suite_release
from prelingual.publishing.model_release import model_release
from prelingual.publishing.study_release import study_release
from prelingual.publishing.upload import upload
from prelingual.runs import read_result, read_run

RELEASES = frozendict(
    dataset=dataset_release,
    pretrain=model_release,
    finetune=model_release,
    study=study_release,
    languages=languages_release,
    suite=suite_release,
)
"""For each kind of folder, the function that lists what to upload."""
FLAG_APPLIES_TO = frozendict(
    suffix=("dataset",),
    base=("pretrain", "finetune"),
    scratch=("finetune",),
    data=("languages", "suite"),
    reference=("suite",),
    tokens=("suite",),
    word_pairs=("dataset", "study", "languages", "suite"),
)
"""The flags that apply only to some kinds of folder."""


def publish(config: PublishConfig) -> list[str]:
    """Prepare and check every repository, then upload them all. Returns the repositories' names."""
    kind = _kind_of(config.folder)
    _require_applicable_flags(config, kind)
    with TemporaryDirectory() as scratch, hub_errors():
        publisher = Publisher(config, Path(scratch))
        if not config.dry_run:
            check_access(publisher)
        release: Release = RELEASES[kind](publisher)
        for contents in release.repositories:
            require_no_secrets(contents, config.folder)
        if config.dry_run:
            preview(release, config)
        else:
            upload(publisher, release)
    return [contents.remote.repo for contents in release.repositories]


def _kind_of(folder: Path) -> str:
    """Return the key of `RELEASES` that fits the folder. Any other name is taken for a study's name or file."""
    if not folder.is_dir():
        return "suite" if str(folder) == SUITE else "languages"
    run = read_run(folder)
    if not run:
        require(any(folder.glob("*/run.json")), f"{folder} holds no dataset, model or study that prelingual made.")
        return "dataset"
    kind = run["stage"]
    require(kind != "build", f"{folder} is one config of a dataset. Publish the dataset, {folder.absolute().parent}.")
    require(kind in RELEASES, f"{folder} holds a {kind} run. Only datasets, models and studies can be published.")
    require(read_result(folder), f"The run in {folder} has not finished. Run its command again to resume it.")
    return kind


def _require_applicable_flags(config: PublishConfig, kind: str) -> None:
    for flag, kinds in FLAG_APPLIES_TO.items():
        require(
            not getattr(config, flag) or kind in kinds,
            f"--{flag.replace('_', '-')} does not apply to {config.folder}. See --help.",
        )
