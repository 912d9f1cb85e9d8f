"""Corpora stored as Parquet files by `prelingual build`: reading them, writing them, and downloading them."""

import re
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import batched, count
from pathlib import Path
from threading import Event
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
lazy from huggingface_hub import snapshot_download

from prelingual.allocator import keep_freed_memory
from prelingual.datasets_scripts.corpora.corpus import SPLITS, Corpus
from prelingual.datasets_scripts.languages.user import SUFFIX
from prelingual.datasets_scripts.readers.hub import HubDataset, split_revision
from prelingual.datasets_scripts.rows import Rows
from prelingual.datasets_scripts.tasks import TASKS
from prelingual.datasets_scripts.tokenization.reference import Reference
from prelingual.digests import digest
from prelingual.errors import InputError, first_line, require, unknown
from prelingual.runs import Json, read_result, read_run

SHARD = re.compile(r"[a-z]+-\d+-of-\d+\.parquet")
TARGET_SHARDS = 8
REFERENCE = "reference"
"""The sub-folder of a config that holds a copy of its reference."""


class BuiltCorpus(Corpus):
    """One config of a built dataset. Each block is a Parquet row group, checked against its digest when it is read."""

    def __init__(self, folder: Path, config: str | None) -> None:
        configs = built_configs(folder)
        require(configs, f"{folder} holds no dataset made by `prelingual build`.")
        if config is None:
            require(len(configs) == 1, f"{folder} has the configs {', '.join(configs)}. Name one: {folder}:CONFIG.")
            [config] = configs
        if config not in configs:
            raise unknown(f"config of {folder}", config, configs)
        self.folder = folder / config
        self.recipe = configs[config]["recipe"]
        require(self.recipe["name"] not in TASKS, f"{folder} holds the task {self.recipe['name']}, not a language.")
        result = read_result(self.folder)
        if result is None:
            raise InputError(f"The build of {self.folder} did not finish. Run the same `prelingual build` again.")
        self._splits = result["splits"]
        self._about: Json = {
            key: result[key] for key in ("rule", "differences", "origin", "frequencies") if key in result
        }
        self._row_groups = {
            split: [(shard, group) for shard in self._splits[split]["shards"] for group in range(len(shard["blocks"]))]
            for split in SPLITS
        }
        for shard in (shard for split in SPLITS for shard in self._splits[split]["shards"]):
            path = self.folder / shard["file"]
            require(
                path.is_file() and path.stat().st_size == shard["bytes"],
                self._damage_message(path, "missing or changed"),
            )
        self.reference = Reference.load(self.folder / REFERENCE) if self.recipe["reference"] else None

    def about(self) -> dict[str, str]:
        return self._about

    def block_sizes(self, split: str) -> list[int]:
        return [shard["blocks"][group]["rows"] for shard, group in self._row_groups[split]]

    def block(self, split: str, index: int) -> Rows:
        shard, group = self._row_groups[split][index]
        path = self.folder / shard["file"]
        try:
            column = pq.ParquetFile(path).read_row_group(group, use_threads=False)["input_ids"].combine_chunks()
        except (pa.ArrowException, OSError) as error:
            raise InputError(self._damage_message(path, first_line(error))) from None
        rows = Rows.of(column.flatten().to_numpy(), column.value_lengths().to_numpy())
        require(rows.digest == shard["blocks"][group]["digest"], self._damage_message(path, "its rows have changed"))
        return rows

    def verify(self) -> None:
        """Read every block, and raise an error if any differs from what was built."""
        for split in SPLITS:
            for index in range(len(self.block_sizes(split))):
                self.block(split, index)

    @staticmethod
    def _damage_message(path: Path, reason: str) -> str:
        return f"{path} is not as it was built ({reason}). Build it again with --overwrite."


def built_configs(folder: Path) -> dict[str, Json]:
    """Map each config in a dataset's folder, finished or not, to the contents of its `run.json`."""
    run_files = {path.name: read_run(path) for path in sorted(folder.glob("[!.]*"))}
    return {name: run_file for name, run_file in run_files.items() if run_file and run_file["stage"] == "build"}


def write_split(corpus: Corpus, split: str, folder: Path, workers: int, on_block: Callable[[], None]) -> Json:
    """Write a split as Parquet shards, and return its sizes and digests for `result.json`.

    Each shard is written by one thread, which holds one block in memory at a time and calls `on_block` after each.
    """
    keep_freed_memory()
    dtype = id_type(corpus)
    sizes = corpus.block_sizes(split)
    stop = Event()
    schema = pa.schema({"input_ids": pa.list_(pa.type_for_alias(dtype))})
    blocks_per_shard = _blocks_per_shard(len(sizes))

    def write_shard(first_block: int, name: str) -> tuple[Json, int]:
        blocks = []
        tokens = 0
        with pq.ParquetWriter(folder / name, schema, compression="zstd", use_dictionary=False) as writer:
            for index in range(first_block, min(first_block + blocks_per_shard, len(sizes))):
                if stop.is_set():
                    break
                rows = corpus.block(split, index)
                writer.write_table(as_table(rows, dtype), row_group_size=len(rows))
                blocks.append({"rows": len(rows), "digest": rows.digest})
                tokens += len(rows.ids)
                on_block()
        return {"file": name, "bytes": (folder / name).stat().st_size, "blocks": blocks}, tokens

    # A user's file draws one block at a time anyway, and only the main thread can be interrupted if it never returns.
    has_user_code = any(part["name"].endswith(SUFFIX) for part in corpus.recipe.get("parts", [corpus.recipe]))
    with ThreadPoolExecutor(workers) as pool:
        map_shards: Callable[..., Iterator[tuple[Json, int]]] = map if has_user_code else pool.map
        try:
            shards, tokens = zip(
                *map_shards(write_shard, count(0, blocks_per_shard), shard_names(split, len(sizes))), strict=True
            )
        finally:  # after an error or Ctrl-C, the other threads stop at their next block
            stop.set()
    content = digest([block["digest"] for shard in shards for block in shard["blocks"]])
    return {"rows": sum(sizes), "tokens": sum(tokens), "digest": content, "shards": list(shards)}


def id_type(corpus: Corpus) -> str:
    """Choose the integer type in which a corpus's token ids are stored."""
    return "uint16" if corpus.recipe["parameters"]["vocab_size"] <= 2**16 else "uint32"


def as_table(rows: Rows, dtype: str) -> pa.Table:
    """Convert rows to an Arrow table with the one column `input_ids`."""
    return pa.table({"input_ids": pa.ListArray.from_arrays(rows.offsets.astype(np.int32), rows.ids.astype(dtype))})


def shard_names(split: str, blocks: int) -> list[str]:
    """List the Parquet file names of a split that has this many blocks."""
    shards = -(-blocks // _blocks_per_shard(blocks))
    return [f"{split}-{index:05d}-of-{shards:05d}.parquet" for index in range(shards)]


def shard_rows(split: str, block_sizes: list[int]) -> dict[str, int]:
    """Map each Parquet file name of a split to the number of rows that it would hold."""
    shards = batched(block_sizes, _blocks_per_shard(len(block_sizes)), strict=False)
    return dict(zip(shard_names(split, len(block_sizes)), map(sum, shards), strict=True))


def _blocks_per_shard(blocks: int) -> int:
    """Size the shards at about 10 to 200 MB, with enough of them for several threads to share.

    The size does not depend on the number of threads, so neither do the files.
    """
    return min(max(-(-blocks // TARGET_SHARDS), 16), 256)


class Download(NamedTuple):
    """One config of a published dataset, in the local Hub cache."""

    folder: Path
    config: str
    name: str
    """ORG/NAME@COMMIT:CONFIG. It pins the commit, so opening it again reads the same files from the cache."""


def download_config(source: HubDataset, files: str = "*") -> Download:
    """Download the files matching `files` of one config of a published dataset.

    That is the config that `source` names, or the one that its version tag refers to, or the dataset's only config.
    """
    repo, revision = split_revision(source.name)
    folder = _fetch(repo, revision, ["*/run.json", "*/result.json"])
    configs = built_configs(folder)
    require(configs, f"{repo} holds no dataset published by prelingual. For natural text, write text:{source}.")
    tagged = [name for name, run in configs.items() if revision == f"{name}-v{run['recipe']['version']}"]
    choices = [source.config] if source.config else (tagged or list(configs))
    require(len(choices) == 1, f"{repo} has the configs {', '.join(configs)}. Name one: {source.name}:CONFIG.")
    if choices[0] not in configs:
        raise unknown(f"config of {repo}", choices[0], configs)
    _fetch(repo, folder.name, [f"{choices[0]}/{files}"])
    return Download(folder, choices[0], f"{repo}@{folder.name}:{choices[0]}")


def _fetch(repo: str, revision: str | None, patterns: list[str]) -> Path:
    try:
        return Path(snapshot_download(repo, repo_type="dataset", revision=revision, allow_patterns=patterns))
    except Exception as error:  # a missing repository, revision or network each raise a different exception
        raise InputError(
            f"{repo} is not a folder, and downloading it from the Hub failed ({first_line(error)})."
        ) from None
