"""What `build` puts in one config's folder: a language's corpus, or a generated task's rows."""

from collections.abc import Sequence
from itertools import count
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from prelingual.console import progress
from prelingual.datasets_scripts.built import REFERENCE, BuiltCorpus
from prelingual.datasets_scripts.config import BuildConfig, TaskConfig
from prelingual.datasets_scripts.corpus import SPLITS, Corpus
from prelingual.datasets_scripts.frequencies import entropy
from prelingual.datasets_scripts.shards import shard_names, write_split
from prelingual.datasets_scripts.sources import open_corpus, open_reference
from prelingual.datasets_scripts.statistics import repeat_rate
from prelingual.datasets_scripts.tasks import open_task
from prelingual.datasets_scripts.tasks.base import Task
from prelingual.errors import require
from prelingual.runs import Json

SAMPLES = 3


class LanguageContents:
    def __init__(self, config: BuildConfig, without: Sequence[str] = ()) -> None:
        reference = open_reference(config.reference)
        self.corpus = open_corpus(
            config.language, reference=reference, tokens=config.tokens, seed=config.seed, without=without
        )
        require(not isinstance(self.corpus, BuiltCorpus), f"{config.language} is already built.")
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
            **corpus.about(),
            "splits": splits,
            "statistics": _statistics(corpus),
            "sample": "\n".join(
                corpus.spell(row[:128]) for row in corpus.block("train", 0).slice(0, SAMPLES).to_lists()
            ),
        }


class TaskContents:
    def __init__(self, config: BuildConfig) -> None:
        self.task = task = generated_task(config.language, config.seed)
        require(not (config.tokens or config.reference), f"{task.name} takes neither --tokens nor --reference.")
        self.recipe: Json = {"name": task.name, "config": task.config, "version": task.version, "seed": task.seed}
        self.recipe["parameters"] = task.parameters
        self.files = [shard_names(split, 1)[0] for split in task.rows]

    def write(self, folder: Path) -> Json:
        task, splits, rows = self.task, {}, []
        for split, file in zip(task.rows, self.files, strict=True):
            examples = task.load(split)
            table = pa.table(task.as_columns(examples))
            pq.write_table(table, folder / file, compression="zstd", row_group_size=10_000)
            splits[split] = examples.describe()
            rows += table.slice(0, SAMPLES).drop_columns("label").to_pylist()
        sample = "\n".join(" | ".join(row.values()) for row in rows[:SAMPLES])
        about = {"rule": task.summary, "differences": "", "frequencies": None if task.alphabet else "zipf"}
        return {**about, "splits": splits, "sample": sample}


def generated_task(name: str, seed: int) -> Task:
    task = open_task(TaskConfig(task=f"{name},seed={seed}" if seed else name))
    require(task.generated, f"{task.name} comes from {task.source()}. Only generated tasks are built, such as listops.")
    return task


def _statistics(corpus: Corpus) -> Json:
    """Measured on the validation split."""
    counts, repeats = np.zeros(corpus.vocab_size, np.int64), 0.0
    for rows in corpus.blocks("validation"):
        counts += np.bincount(rows.ids, minlength=len(counts))
        repeats += repeat_rate(rows) * len(rows.ids)
    return {"unigram_entropy": entropy(counts), "repeat_rate": float(repeats / counts.sum())}
