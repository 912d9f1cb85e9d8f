"""Estimate what `build` would write by writing one block of each split and scaling it up."""

from contextlib import redirect_stderr
from copy import copy
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory

from prelingual.datasets_scripts.contents import LanguageContents, TaskContents
from prelingual.datasets_scripts.corpus import BLOCK_TOKENS, SPLITS, Corpus
from prelingual.datasets_scripts.rows import Rows
from prelingual.datasets_scripts.shards import shard_names, shard_rows
from prelingual.runs import Json, Run

ESTIMATED = "estimated_bytes"
"""The key of an estimated result that gives the size of each file of rows."""


def estimate_build(contents: LanguageContents | TaskContents, folder: Path) -> None:
    """Write the run files of a config, with estimated figures and without its rows or reference."""
    sample = copy(contents)
    if isinstance(sample, TaskContents):
        task, sample.task = sample.task, copy(sample.task)
        shards = {split: {shard_names(split, 1)[0]: rows} for split, rows in task.rows.items()}
        sample.task.rows = {split: min(rows, BLOCK_TOKENS // task.typical_tokens) for split, rows in task.rows.items()}
    else:
        shards = {split: shard_rows(split, sample.corpus.block_sizes(split)) for split in SPLITS}
        sample.corpus, sample.blocks = _FirstBlocks(sample.corpus), dict.fromkeys(SPLITS, 1)
    sizes = dict[str, int]()
    with TemporaryDirectory() as scratch, redirect_stderr(StringIO()):  # its progress would say "Building"
        result = sample.write(Path(scratch))
        for split, about in result["splits"].items():
            row_bytes = Path(scratch, shard_names(split, 1)[0]).stat().st_size / about["rows"]
            sizes |= {name: round(rows * row_bytes) for name, rows in shards[split].items()}
            result["splits"][split] = _scaled(about, sum(shards[split].values()))
    run = Run(folder, "build", contents.recipe, contents.files)
    with run.claim():
        run.finish({**result, ESTIMATED: sizes})


def _scaled(split: Json, rows: int) -> Json:
    tokens = {"tokens": round(split["tokens"] * rows / split["rows"])} if "tokens" in split else {}
    return {**split, "rows": rows, **tokens}


class _FirstBlocks(Corpus):
    """A corpus cut down to the first block of each split."""

    def __init__(self, corpus: Corpus) -> None:
        self.corpus, self.recipe, self.reference = corpus, corpus.recipe, None

    def about(self) -> dict[str, str]:
        return self.corpus.about()

    def block_sizes(self, split: str) -> list[int]:
        return self.corpus.block_sizes(split)[:1]

    def block(self, split: str, index: int) -> Rows:
        return self.corpus.block(split, index)
