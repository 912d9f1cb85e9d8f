"""A built dataset as a package: its configs join those that the repository has, and each gets a tag."""

from pathlib import Path

from packaging.version import Version

from prelingual.datasets_scripts.built import REFERENCE, BuiltCorpus, built_configs
from prelingual.datasets_scripts.describing import describe_config, picture_of
from prelingual.datasets_scripts.reference import REFERENCE_FILES
from prelingual.datasets_scripts.shards import SHARD
from prelingual.datasets_scripts.tasks import TASKS
from prelingual.errors import require
from prelingual.evaluation.publishing.packages import Desk, Files, Package, Release, as_json, public_record
from prelingual.evaluation.publishing.remote import Remote
from prelingual.model_cards.cards import PICTURE, dataset_card
from prelingual.runs import RESULT, RUN, Json, read_result, read_run


def dataset_release(desk: Desk) -> Release:
    folder, suffix = desk.config.folder, desk.config.suffix
    names = list(built_configs(folder))
    require(names, f"{folder} holds no dataset, model or study that prelingual made.")
    configs = {f"{name}-{suffix}" if suffix else name: folder / name for name in names}
    return Release([dataset_package(desk, desk.look(desk.config.repo, "dataset"), configs)])


def published_configs(remote: Remote) -> dict[str, Json]:
    names = [path.split("/")[0] for path in remote.files() if path.split("/")[1:] == [RESULT]]
    return {name: _read(remote, name) for name in names if f"{name}/{RUN}" in remote.files()}


def tag_of(config: Json) -> str:
    return f"{config['config']}-v{config['version']}"


def dataset_package(desk: Desk, remote: Remote, folders: dict[str, Path]) -> Package:
    """`folders` are by the config's name on the Hub."""
    configs, files, removed = published_configs(remote), Files(), []
    desk.require_replaceable(remote, bool(configs), "files that prelingual did not publish")
    for name, folder in folders.items():
        run, result = read_run(folder) or {}, read_result(folder)
        require(result, f"The build of {folder} did not finish. Run the same `prelingual build` again.")
        config = describe_config(name, run["recipe"], result or {})
        if _is_new(remote, config, configs):
            own = {f"{name}/{path}": content for path, content in _files(folder, run, result or {}, config).items()}
            removed += [
                path for path in remote.files() if path.startswith(f"{name}/") and path not in own and _is_ours(path)
            ]
            files, configs[name] = files | own, config
    card = dataset_card([configs[name] for name in sorted(configs)], remote.repo, desk.licence(remote))
    return Package(remote, card, files, removed, [tag_of(config) for config in configs.values()])


def _is_new(remote: Remote, config: Json, published: dict[str, Json]) -> bool:
    """A name and version mean the same rows for good."""
    name, tag = config["config"], tag_of(config)
    for other in published.values():
        require(
            other["name"] == config["name"],
            f"{remote.repo} holds {other['name']}, and a dataset is one language. Choose another --repo.",
        )
    there = published.get(name)
    if (not there or there["version"] != config["version"]) and tag in remote.tags:
        there = _read(remote, name, tag)
    if not there or Version(there["version"]) < Version(config["version"]):
        return True
    require(there["version"] == config["version"], f"{remote.repo} has a newer version of {name}, {there['version']}.")
    require(
        _content(there) == _content(config),
        f"{remote.repo} has other rows as {tag}, and a tag never moves. Name these otherwise, as with --suffix seed1.",
    )
    return False


def _content(config: Json) -> tuple[object, Json]:
    return config.get("reference"), {split: about["digest"] for split, about in config["splits"].items()}


def _read(remote: Remote, name: str, revision: str | None = None) -> Json:
    run, result = (remote.read_json(f"{name}/{file}", revision) for file in (RUN, RESULT))
    return describe_config(name, run["recipe"], result)


def _files(folder: Path, run: Json, result: Json, config: Json) -> Files:
    files: Files = {name: folder / name for name in run["files"] if SHARD.fullmatch(name)}
    for name in files:
        require((folder / name).is_file(), f"{folder / name} is missing. Build it again with --overwrite.")
    if config["name"] not in TASKS:
        BuiltCorpus(folder.parent, folder.name).verify()  # damaged rows would keep their tag for good
    if config.get("reference"):
        files |= {f"{REFERENCE}/{name}": folder / REFERENCE / name for name in REFERENCE_FILES}
    if picture := picture_of(config):
        files[PICTURE] = picture.encode()
    return {**files, RUN: public_record(run, run["files"]), RESULT: as_json(result)}


def _is_ours(path: str) -> bool:
    name = path.split("/", 1)[1]
    return bool(SHARD.fullmatch(name)) or name == PICTURE or name in [f"{REFERENCE}/{file}" for file in REFERENCE_FILES]
