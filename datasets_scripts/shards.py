"""Writing a split as Parquet files, a few blocks in memory at a time."""

import re
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from prelingual.datasets_scripts.corpus import Corpus
from prelingual.datasets_scripts.rows import Rows
from prelingual.digests import digest
from prelingual.runs import Json

SHARD = re.compile(r"[a-z]+-\d+-of-\d+\.parquet")
BLOCKS_PER_SHARD = 256  # about 200 MB


def id_type(corpus: Corpus) -> str:
    return "uint16" if corpus.recipe["parameters"]["vocab_size"] <= 2**16 else "uint32"


def as_table(rows: Rows, dtype: str) -> pa.Table:
    return pa.table({"input_ids": pa.ListArray.from_arrays(rows.offsets.astype(np.int32), rows.ids.astype(dtype))})


def shard_names(split: str, blocks: int) -> list[str]:
    shards = -(-blocks // BLOCKS_PER_SHARD)
    return [f"{split}-{index:05d}-of-{shards:05d}.parquet" for index in range(shards)]


def write_split(corpus: Corpus, split: str, folder: Path, workers: int, on_block: Callable[[], None]) -> Json:
    dtype, tokens = id_type(corpus), 0
    shards: list[Json] = []
    schema = pa.schema({"input_ids": pa.list_(pa.type_for_alias(dtype))})
    drawn = _draw_ahead(corpus, split, workers)
    for name in shard_names(split, len(corpus.block_sizes(split))):
        blocks = []
        with pq.ParquetWriter(folder / name, schema, compression="zstd", use_dictionary=False) as writer:
            for rows, rows_digest in islice(drawn, BLOCKS_PER_SHARD):
                writer.write_table(as_table(rows, dtype), row_group_size=len(rows))
                blocks.append({"rows": len(rows), "digest": rows_digest})
                tokens += len(rows.ids)
                on_block()
        shards.append({"file": name, "bytes": (folder / name).stat().st_size, "blocks": blocks})
    content = digest([block["digest"] for shard in shards for block in shard["blocks"]])
    return {"rows": sum(corpus.block_sizes(split)), "tokens": tokens, "digest": content, "shards": shards}


def _draw_ahead(corpus: Corpus, split: str, workers: int) -> Iterator[tuple[Rows, str]]:
    """The blocks in order. `Executor.map` would draw them all at once, however slow the disk."""

    def draw(index: int) -> tuple[Rows, str]:
        rows = corpus.block(split, index)
        return rows, rows.digest

    with ThreadPoolExecutor(workers) as pool:
        futures = (pool.submit(draw, index) for index in range(len(corpus.block_sizes(split))))
        waiting = deque(islice(futures, workers + 1))
        while waiting:
            waiting.extend(islice(futures, 1))
            yield waiting.popleft().result()
