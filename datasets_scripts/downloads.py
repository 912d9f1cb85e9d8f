"""A published language, fetched as the folder that `build` wrote."""

from pathlib import Path
from typing import NamedTuple

from prelingual.datasets_scripts.built import built_configs
from prelingual.datasets_scripts.hub import HubDataset, split_revision
from prelingual.errors import InputError, first_line, require, unknown


class Download(NamedTuple):
    folder: Path
    config: str
    name: str
    """With its commit, so that it gives these files again from the cache."""


def download_config(source: HubDataset, files: str = "*") -> Download:
    """Only the config that is named, or that a version's tag stands for."""
    repo, revision = split_revision(source.name)
    folder = _fetch(repo, revision, ["*/run.json", "*/result.json"])
    configs = built_configs(folder)
    require(configs, f"{repo} holds no dataset published by prelingual. For natural text, write text:{source}.")
    tagged = [name for name, run in configs.items() if revision == f"{name}-v{run['recipe']['version']}"]
    choices = [source.config] if source.config else tagged or list(configs)
    require(len(choices) == 1, f"{repo} has the configs {', '.join(configs)}. Name one: {source.name}:CONFIG.")
    if choices[0] not in configs:
        raise unknown(f"config of {repo}", choices[0], configs)
    _fetch(repo, folder.name, [f"{choices[0]}/{files}"])
    return Download(folder, choices[0], f"{repo}@{folder.name}:{choices[0]}")


def _fetch(repo: str, revision: str | None, patterns: list[str]) -> Path:
    from huggingface_hub import snapshot_download

    try:
        return Path(snapshot_download(repo, repo_type="dataset", revision=revision, allow_patterns=patterns))
    except Exception as error:  # a missing repository, revision or network each raise their own kind
        raise InputError(f"{repo} is not a folder, and the Hub did not give it ({first_line(error)}).") from None
