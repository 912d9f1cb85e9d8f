"""A built dataset as a package: its configs join those that the repository has, and each gets a tag."""

from pathlib import Path

from packaging.version import Version

from prelingual.console import note
from prelingual.datasets_scripts.card_facts import describe_config, picture_of, rows_show_word_pairs, text_revealed
from prelingual.datasets_scripts.corpora.built import REFERENCE, SHARD, BuiltCorpus, built_configs
from prelingual.datasets_scripts.tasks import TASKS
from prelingual.datasets_scripts.tokenization.reference import COUNTS, REFERENCE_FILES, Reference
from prelingual.datasets_scripts.tokenization.tokenizer import TOKENIZER_FILES
from prelingual.errors import require
from prelingual.model_cards.cards import PICTURE, dataset_card
from prelingual.publishing.contents import Files, Publisher, Release, RepositoryContents, as_json, public_record
from prelingual.publishing.remote import Remote
from prelingual.runs import RESULT, RUN, Json, read_result, read_run

ESTIMATED = "estimated_bytes"
"""The key of an estimated result that gives the size of each file of rows."""


def dataset_release(desk: Publisher) -> Release:
    folder, suffix = desk.config.folder, desk.config.suffix
    runs = built_configs(folder)
    require(runs, f"{folder} holds no dataset, model or study that prelingual made.")
    configs = {f"{name}-{suffix}" if suffix else name: folder / name for name in runs}
    references = {
        name: path / REFERENCE for name, path in configs.items() if runs[path.name]["recipe"].get("reference")
    }
    return Release([dataset_package(desk, desk.look(desk.config.repo, "dataset"), configs, references)])


def published_configs(remote: Remote) -> dict[str, Json]:
    names = [path.split("/")[0] for path in remote.files() if path.split("/")[1:] == [RESULT]]
    return {name: _read(remote, name) for name in names if f"{name}/{RUN}" in remote.files()}


def tag_of(config: Json) -> str:
    return f"{config['config']}-v{config['version']}"


def dataset_package(
    desk: Publisher, remote: Remote, folders: dict[str, Path], references: dict[str, Path]
) -> RepositoryContents:
    """`folders` and `references` are by the config's name on the Hub. One that is there already needs no folder."""
    configs, files, removed, estimated = published_configs(remote), Files(), [], dict[str, int]()
    desk.require_replaceable(remote, bool(configs), "files that prelingual did not publish")
    for name, folder in folders.items():
        run, result = read_run(folder) or {}, read_result(folder) or {}
        require(result, f"The build of {folder} did not finish. Run the same `prelingual build` again.")
        config = describe_config(name, run["recipe"], result)
        if not _is_new(remote, config, configs):
            continue
        require(
            desk.config.word_pairs or not rows_show_word_pairs(config),
            f"The rows of {folder} are drawn from the word pairs of its reference's text, and rare pairs give away "
            "its phrases. Pass --word-pairs to publish them.",
        )
        own, kept = Files() if ESTIMATED in result else _shards(folder, run, config), []
        if config.get("reference"):
            there = configs.get(name, {})
            # A newer version keeps the pairs that the older one has, since others may draw `bigram` from them.
            result["word_pairs"] = there.get("reference") == config["reference"] and there["word_pairs"]
            own |= {f"{REFERENCE}/{file}": references[name] / file for file in TOKENIZER_FILES}
            if result["word_pairs"]:
                kept.append(f"{name}/{REFERENCE}/{COUNTS}")
            else:
                own[f"{REFERENCE}/{COUNTS}"], result["word_pairs"] = _counts(desk, references[name], config)
        if picture := picture_of(config):
            own[PICTURE] = picture.encode()
        estimated |= {f"{name}/{file}": size for file, size in result.pop(ESTIMATED, {}).items()}
        own |= {RUN: public_record(run, run["files"]), RESULT: as_json(result)}
        files |= {f"{name}/{path}": content for path, content in own.items()}
        configs[name] = describe_config(name, run["recipe"], result)
        removed += [
            path
            for path in remote.files()
            if path.startswith(f"{name}/") and path not in files and path not in kept and _is_ours(path)
        ]
    for name, reference in references.items():
        if f"{name}/{RESULT}" not in files and name in configs:
            files |= _added_word_pairs(desk, remote, configs[name], reference)
    described = [{**configs[name], "text_revealed": text_revealed(configs[name])} for name in sorted(configs)]
    return RepositoryContents(
        remote,
        dataset_card(described, remote.repo, desk.licence(remote)),
        files,
        removed,
        [tag_of(config) for config in configs.values()],
        estimated=estimated,
        text_revealed=list(dict.fromkeys(what for config in described for what in config["text_revealed"])),
    )


def _counts(desk: Publisher, folder: Path, config: Json) -> tuple[Path | bytes, bool]:
    """The reference's counts as they are to go up, and whether they include its word pairs."""
    reference = Reference.load(folder)
    require(reference.digest == config["reference"], f"{folder} is not the reference that {config['config']} has.")
    if desk.config.word_pairs and reference.has_word_pairs:
        return folder / COUNTS, True
    if desk.config.word_pairs:
        note(f"The reference in {folder} came without word pairs, so it has none to send.")
    return reference.without_word_pairs().counts_file(), False


def _added_word_pairs(desk: Publisher, remote: Remote, published: Json, reference: Path) -> Files:
    """Add the pairs to a config that is on the Hub already, and update `published`. Its tag stays where it is."""
    name = published["config"]
    if published["word_pairs"] and not desk.config.word_pairs:
        note(f"{remote.repo}:{name} already holds its text's word pairs. Only deleting the repository removes them.")
    if published["word_pairs"] or not desk.config.word_pairs:
        return {}
    counts, published["word_pairs"] = _counts(desk, reference, published)
    result = remote.read_json(f"{name}/{RESULT}") | {"word_pairs": published["word_pairs"]}
    return {f"{name}/{REFERENCE}/{COUNTS}": counts, f"{name}/{RESULT}": as_json(result)}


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


def _shards(folder: Path, run: Json, config: Json) -> Files:
    files: Files = {name: folder / name for name in run["files"] if SHARD.fullmatch(name)}
    for name in files:
        require((folder / name).is_file(), f"{folder / name} is missing. Build it again with --overwrite.")
    if config["name"] not in TASKS:
        BuiltCorpus(folder.parent, folder.name).verify()  # damaged rows would keep their tag for good
    return files


def _is_ours(path: str) -> bool:
    name = path.split("/", 1)[1]
    return bool(SHARD.fullmatch(name)) or name == PICTURE or name in [f"{REFERENCE}/{file}" for file in REFERENCE_FILES]
