"""What `build` puts in one config's folder: a language's corpus, or a generated task's rows."""

from itertools import count
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from prelingual.console import progress
from prelingual.datasets_scripts.built import REFERENCE
from prelingual.datasets_scripts.config import BuildConfig, TaskConfig
from prelingual.datasets_scripts.corpus import SPLITS, Corpus
from prelingual.datasets_scripts.frequencies import entropy
from prelingual.datasets_scripts.reference import Reference
from prelingual.datasets_scripts.rows import Rows
from prelingual.datasets_scripts.shards import shard_names, write_split
from prelingual.datasets_scripts.sources import is_built, open_corpus
from prelingual.datasets_scripts.tasks import open_task
from prelingual.datasets_scripts.tasks.overlap import Overlap
from prelingual.errors import InputError, require
from prelingual.runs import Json


class LanguageContents:
    def __init__(self, config: BuildConfig) -> None:
        reference = Reference.load(config.reference) if config.reference else None
        require(not is_built(config.language), f"{config.language} is already built.")
        self.corpus = open_corpus(config.language, reference=reference, tokens=config.tokens, seed=config.seed)
        self.recipe, self.workers = self.corpus.recipe, config.workers
        self.blocks = {split: len(self.corpus.block_sizes(split)) for split in SPLITS}
        self.files = [file for split in SPLITS for file in shard_names(split, self.blocks[split])]
        self.files += [REFERENCE] if self.corpus.reference else []

    def write(self, folder: Path) -> Json:
        corpus, done = self.corpus, count(1)
        with progress(f"Building {corpus.title}, block", sum(self.blocks.values())) as update:
            splits = {
                split: write_split(corpus, split, folder, self.workers, lambda: update(next(done), ""))
                for split in SPLITS
            }
        if corpus.reference:
            (folder / REFERENCE).mkdir()
            corpus.reference.save(folder / REFERENCE)
        return {
            "rule": corpus.rule,
            "differences": corpus.differences,
            "frequencies": corpus.frequency_source,
            "splits": splits,
            "statistics": _statistics(corpus),
            "sample": corpus.spell(corpus.block("train", 0).slice(0, 1).ids[:128].tolist()),
        }


class TaskContents:
    def __init__(self, config: BuildConfig) -> None:
        task = open_task(TaskConfig(task=f"{config.language},seed={config.seed}" if config.seed else config.language))
        if not isinstance(task, Overlap):
            raise InputError(
                f"{task.name} comes from {task.source()}. Only generated tasks are built, such as overlap."
            )
        require(not (config.tokens or config.reference), f"{task.name} takes neither --tokens nor --reference.")
        self.task = task
        self.recipe: Json = {"name": task.name, "config": "default", "version": task.version, "seed": task.seed}
        self.recipe["parameters"] = task.parameters
        self.files = [shard_names(split, 1)[0] for split in task.rows]

    def write(self, folder: Path) -> Json:
        splits = {}
        for split, file in zip(self.task.rows, self.files, strict=True):
            examples = self.task.load(split)
            columns = {
                names[0]: texts
                for names, texts in zip(self.task.text_columns, zip(*examples.texts, strict=True), strict=True)
            }
            pq.write_table(pa.table({**columns, "label": examples.labels}), folder / file, compression="zstd")
            splits[split] = examples.describe()
        sample = " | ".join(examples.texts[0])
        return {"rule": self.task.summary, "differences": "", "frequencies": "zipf", "splits": splits, "sample": sample}


def _statistics(corpus: Corpus) -> Json:
    """Measured on the validation split."""
    counts, distinct = np.zeros(corpus.vocab_size, np.int64), 0
    for rows in corpus.blocks("validation"):
        counts += np.bincount(rows.ids, minlength=len(counts))
        distinct += _distinct_in_rows(rows, len(counts))
    return {"unigram_entropy": entropy(counts), "repeat_rate": float(1 - distinct / counts.sum())}


def _distinct_in_rows(rows: Rows, vocab_size: int) -> int:
    keys = np.sort(np.repeat(np.arange(len(rows)), rows.lengths) * vocab_size + rows.ids)
    return 1 + int(np.count_nonzero(np.diff(keys)))
