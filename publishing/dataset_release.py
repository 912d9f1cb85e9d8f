"""Publishing a built dataset. Its configs are added to those in the repository, and each gets a permanent tag."""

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
from prelingual.publishing.contents import Files, Publisher, Release, RepositoryContents, as_json, public_run_json
from prelingual.publishing.remote import Remote
from prelingual.runs import RESULT, RUN, Json, read_result, read_run

ESTIMATED = "estimated_bytes"
"""For a config that is not built yet, the key of `result.json` that holds the estimated size of each Parquet shard."""


def dataset_release(publisher: Publisher) -> Release:
    """Prepare the release of a folder that `prelingual build` wrote."""
    folder, suffix = publisher.config.folder, publisher.config.suffix
    runs = built_configs(folder)
    require(runs, f"{folder} holds no dataset, model or study that prelingual made.")
    configs = {f"{name}-{suffix}" if suffix else name: folder / name for name in runs}
    references = {
        name: path / REFERENCE for name, path in configs.items() if runs[path.name]["recipe"].get("reference")
    }
    return Release(
        [dataset_contents(publisher, publisher.remote(publisher.config.repo, "dataset"), configs, references)]
    )


def dataset_contents(
    publisher: Publisher, remote: Remote, folders: dict[str, Path], references: dict[str, Path]
) -> RepositoryContents:
    """List the files, tags and card of a dataset's repository.

    `folders` and `references` map a config's name on the Hub to its local folder and to its reference. A config that is
    already on the Hub needs no folder.
    """
    configs = published_configs(remote)
    files: Files = {}
    removed = []
    estimated_bytes: dict[str, int] = {}
    # An upload of many files that was cut short has left some of its shards, and neither a result nor a card.
    is_half_done = all(path.partition("/")[0] in folders and _is_generated_file(path) for path in remote.files())
    publisher.require_replaceable(remote, bool(configs) or is_half_done, "files that prelingual did not publish")
    for name, folder in folders.items():
        run, result = read_run(folder) or {}, read_result(folder) or {}
        require(result, f"The build of {folder} did not finish. Run the same `prelingual build` again.")
        config = describe_config(name, run["recipe"], result)
        if not _is_new(remote, config, configs):
            continue
        require(
            publisher.config.word_pairs or not rows_show_word_pairs(config),
            f"The rows of {folder} are drawn from the word pairs of its reference's text, and rare pairs reveal "
            "phrases of that text. Pass --word-pairs to publish them.",
        )
        config_files: Files = {} if ESTIMATED in result else _shards(folder, run, config)
        kept = []
        if config.get("reference"):
            existing = configs.get(name, {})
            # Word pairs that an older version published are kept, since others may be building `bigram` from them.
            result["word_pairs"] = existing.get("reference") == config["reference"] and existing["word_pairs"]
            config_files |= {f"{REFERENCE}/{file}": references[name] / file for file in TOKENIZER_FILES}
            if result["word_pairs"]:
                kept.append(f"{name}/{REFERENCE}/{COUNTS}")
            else:
                config_files[f"{REFERENCE}/{COUNTS}"], result["word_pairs"] = _counts_file(
                    publisher, references[name], config
                )
        if picture := picture_of(config):
            config_files[PICTURE] = picture.encode()
        estimated_bytes |= {f"{name}/{file}": size for file, size in result.pop(ESTIMATED, {}).items()}
        config_files |= {RUN: public_run_json(run, run["files"]), RESULT: as_json(result)}
        files |= {f"{name}/{path}": content for path, content in config_files.items()}
        configs[name] = describe_config(name, run["recipe"], result)
        removed += [
            path
            for path in remote.files()
            if path.startswith(f"{name}/") and path not in files and path not in kept and _is_generated_file(path)
        ]
    for name, reference in references.items():
        if f"{name}/{RESULT}" not in files and name in configs:
            files |= _added_word_pairs(publisher, remote, configs[name], reference)
    described = [{**configs[name], "text_revealed": text_revealed(configs[name])} for name in sorted(configs)]
    return RepositoryContents(
        remote,
        dataset_card(described, remote.repo, publisher.licence(remote)),
        files,
        removed,
        [tag_of(config) for config in configs.values()],
        estimated_bytes=estimated_bytes,
        text_revealed=list(dict.fromkeys(what for config in described for what in config["text_revealed"])),
    )


def published_configs(remote: Remote) -> dict[str, Json]:
    """Describe each config that the repository already holds, keyed by its name."""
    names = [path.split("/")[0] for path in remote.files() if path.split("/")[1:] == [RESULT]]
    return {name: _read_config(remote, name) for name in names if f"{name}/{RUN}" in remote.files()}


def tag_of(config: Json) -> str:
    return f"{config['config']}-v{config['version']}"


def _counts_file(publisher: Publisher, folder: Path, config: Json) -> tuple[Path | bytes, bool]:
    """Return the reference's counts file as it should be uploaded, and whether it includes word pairs."""
    reference = Reference.load(folder)
    require(reference.digest == config["reference"], f"{folder} is not the reference of {config['config']}.")
    if publisher.config.word_pairs and reference.has_word_pairs:
        return folder / COUNTS, True
    if publisher.config.word_pairs:
        note(f"The reference in {folder} came without word pairs, so it has none to send.")
    return reference.without_word_pairs().counts_file(), False


def _added_word_pairs(publisher: Publisher, remote: Remote, published: Json, reference: Path) -> Files:
    """Return the files that add word pairs to a config that is already on the Hub, if `--word-pairs` asks for them.

    `published` is updated to match. The config's tag does not move.
    """
    name = published["config"]
    if published["word_pairs"] and not publisher.config.word_pairs:
        note(f"{remote.repo}:{name} already holds its text's word pairs. Only deleting the repository removes them.")
    if published["word_pairs"] or not publisher.config.word_pairs:
        return {}
    counts, published["word_pairs"] = _counts_file(publisher, reference, published)
    result = remote.read_json(f"{name}/{RESULT}") | {"word_pairs": published["word_pairs"]}
    return {f"{name}/{REFERENCE}/{COUNTS}": counts, f"{name}/{RESULT}": as_json(result)}


def _is_new(remote: Remote, config: Json, published: dict[str, Json]) -> bool:
    """Return whether a config still needs uploading.

    A name and version always mean the same rows, so different rows under a published name and version are refused.
    """
    name, tag = config["config"], tag_of(config)
    for other in published.values():
        require(
            other["name"] == config["name"],
            f"{remote.repo} holds {other['name']}, and a dataset is one language. Choose another --repo.",
        )
    existing = published.get(name)
    if (not existing or existing["version"] != config["version"]) and tag in remote.tags:
        existing = _read_config(remote, name, tag)
    if not existing or Version(existing["version"]) < Version(config["version"]):
        return True
    require(
        existing["version"] == config["version"], f"{remote.repo} has a newer version of {name}, {existing['version']}."
    )
    require(
        _content_digests(existing) == _content_digests(config),
        f"{remote.repo} already has different rows under the tag {tag}, and a tag never moves. "
        "Publish these under another name, for example with --suffix seed1.",
    )
    return False


def _content_digests(config: Json) -> tuple[object, Json]:
    return config.get("reference"), {split: facts["digest"] for split, facts in config["splits"].items()}


def _read_config(remote: Remote, name: str, revision: str | None = None) -> Json:
    run, result = (remote.read_json(f"{name}/{file}", revision) for file in (RUN, RESULT))
    return describe_config(name, run["recipe"], result)


def _shards(folder: Path, run: Json, config: Json) -> Files:
    """Return a config's Parquet files, after checking that they are intact."""
    files: Files = {name: folder / name for name in run["files"] if SHARD.fullmatch(name)}
    for name in files:
        require((folder / name).is_file(), f"{folder / name} is missing. Build it again with --overwrite.")
    if config["name"] not in TASKS:
        BuiltCorpus(folder.parent, folder.name).verify()  # a tag is permanent, so damaged rows must not get one
    return files


def _is_generated_file(path: str) -> bool:
    """Return whether a path in a config's folder is one that prelingual writes, and so may delete."""
    name = path.partition("/")[2]
    return bool(SHARD.fullmatch(name)) or name == PICTURE or name in [f"{REFERENCE}/{file}" for file in REFERENCE_FILES]
