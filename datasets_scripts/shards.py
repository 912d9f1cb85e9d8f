"""Writing a split as Parquet files, each by one worker that holds one block at a time."""

import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import batched, count, takewhile
from pathlib import Path
from threading import Event

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from prelingual.allocator import keep_freed_memory
from prelingual.datasets_scripts.corpus import Corpus
from prelingual.datasets_scripts.rows import Rows
from prelingual.digests import digest
from prelingual.runs import Json

SHARD = re.compile(r"[a-z]+-\d+-of-\d+\.parquet")
SHARDS = 8


def id_type(corpus: Corpus) -> str:
    return "uint16" if corpus.recipe["parameters"]["vocab_size"] <= 2**16 else "uint32"


def as_table(rows: Rows, dtype: str) -> pa.Table:
    return pa.table({"input_ids": pa.ListArray.from_arrays(rows.offsets.astype(np.int32), rows.ids.astype(dtype))})


def shard_names(split: str, blocks: int) -> list[str]:
    shards = -(-blocks // _blocks_per_shard(blocks))
    return [f"{split}-{index:05d}-of-{shards:05d}.parquet" for index in range(shards)]


def shard_rows(split: str, block_sizes: list[int]) -> dict[str, int]:
    """The number of rows that each file of a split would hold."""
    shards = batched(block_sizes, _blocks_per_shard(len(block_sizes)), strict=False)
    return dict(zip(shard_names(split, len(block_sizes)), map(sum, shards), strict=True))


def write_split(corpus: Corpus, split: str, folder: Path, workers: int, on_block: Callable[[], None]) -> Json:
    keep_freed_memory()
    dtype, sizes, stop = id_type(corpus), corpus.block_sizes(split), Event()
    schema, span = pa.schema({"input_ids": pa.list_(pa.type_for_alias(dtype))}), _blocks_per_shard(len(sizes))

    def write(first: int, name: str) -> tuple[Json, int]:
        blocks, tokens = [], 0
        with pq.ParquetWriter(folder / name, schema, compression="zstd", use_dictionary=False) as writer:
            for index in takewhile(lambda _: not stop.is_set(), range(len(sizes))[first : first + span]):
                rows = corpus.block(split, index)
                writer.write_table(as_table(rows, dtype), row_group_size=len(rows))
                blocks.append({"rows": len(rows), "digest": rows.digest})
                tokens += len(rows.ids)
                on_block()
        return {"file": name, "bytes": (folder / name).stat().st_size, "blocks": blocks}, tokens

    with ThreadPoolExecutor(workers) as pool:
        try:
            shards, tokens = zip(*pool.map(write, count(0, span), shard_names(split, len(sizes))), strict=True)
        finally:  # so that an error or Ctrl-C need not wait for whole shards
            stop.set()
    content = digest([block["digest"] for shard in shards for block in shard["blocks"]])
    return {"rows": sum(sizes), "tokens": sum(tokens), "digest": content, "shards": list(shards)}


def _blocks_per_shard(blocks: int) -> int:
    """Enough shards for workers to share, of about 10 to 200 MB. The number of workers never changes them."""
    return min(max(-(-blocks // SHARDS), 16), 256)
