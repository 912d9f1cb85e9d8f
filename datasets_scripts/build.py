"""What `build` puts in one config's folder: a language's corpus, or a generated task's rows."""

from collections.abc import Sequence
from itertools import count
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from prelingual.console import progress
from prelingual.datasets_scripts.card_facts import describe_config
from prelingual.datasets_scripts.config import BuildConfig, TaskConfig
from prelingual.datasets_scripts.corpora.built import REFERENCE, BuiltCorpus, built_configs, shard_names, write_split
from prelingual.datasets_scripts.corpora.corpus import SPLITS, Corpus
from prelingual.datasets_scripts.corpora.opening import open_corpus, open_reference
from prelingual.datasets_scripts.corpora.statistics import repeat_rate
from prelingual.datasets_scripts.tasks import TASKS, open_task
from prelingual.datasets_scripts.tasks.base import Generated
from prelingual.datasets_scripts.tasks.symbols import IntegerTask
from prelingual.datasets_scripts.tokenization.frequencies import entropy
from prelingual.errors import InputError, require
from prelingual.files import remove, scratch, write_text
from prelingual.model_cards.cards import CARD, dataset_card, is_unedited
from prelingual.model_cards.reproduce import config_name
from prelingual.names import parse_name
from prelingual.runs import Json, Outcome, Run, lock, read_result, require_unused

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
        about = {
            "rule": task.summary,
            "differences": "",
            "frequencies": "zipf" if isinstance(task, IntegerTask) else None,
        }
        return {**about, "splits": splits, "sample": sample}


def generated_task(name: str, seed: int) -> Generated:
    task = open_task(TaskConfig(task=f"{name},seed={seed}" if seed else name))
    if not isinstance(task, Generated):
        raise InputError(f"{task.name} comes from {task.source()}. Only generated tasks are built, such as listops.")
    return task


def _statistics(corpus: Corpus) -> Json:
    """Measured on the validation split."""
    counts, repeats = np.zeros(corpus.vocab_size, np.int64), 0.0
    for rows in corpus.blocks("validation"):
        counts += np.bincount(rows.ids, minlength=len(counts))
        repeats += repeat_rate(rows) * len(rows.ids)
    return {"unigram_entropy": entropy(counts), "repeat_rate": float(repeats / counts.sum())}


def build(config: BuildConfig, without: Sequence[str] = ()) -> Outcome:
    """`without` are passages that a text must leave out, since a study will score its models on them."""
    contents = LanguageContents(config, without) if without else contents_of(config)
    run = Run(config.out / config_name(contents.recipe), "build", contents.recipe, contents.files)
    _check(run, config.overwrite)
    with lock(config.out):
        _check(run, config.overwrite)
        result = None if config.overwrite else read_result(run.folder)
        if result is None:
            # The old config stays whole until the new one is complete.
            with scratch(run.folder) as staged:
                staged.mkdir()
                result = contents.write(staged)
                with run.claim(config.overwrite):
                    for name in run.files:
                        remove(run.folder / name)
                        (staged / name).rename(run.folder / name)
                    run.finish(result)
        _write_card(config.out)
    sizes = " and ".join(f"{split['rows']:,} {name} rows" for name, split in result["splits"].items())
    print(f"{run.folder}: {sizes}. Open it with load_dataset({str(config.out)!r}, {run.folder.name!r}).")
    return Outcome.of(run, result)


def contents_of(config: BuildConfig) -> TaskContents | LanguageContents:
    return (TaskContents if parse_name(config.language).base in TASKS else LanguageContents)(config)


def _check(run: Run, overwrite: bool) -> None:
    dataset = run.folder.parent
    configs = built_configs(dataset)
    if not configs:
        require_unused(dataset)
    run.check(overwrite)
    others = {record["recipe"]["name"] for name, record in configs.items() if name != run.folder.name}
    others.discard(run.recipe["name"])
    require(not others, f"{dataset} holds {', '.join(others)}, and a dataset is one language. Choose another --out.")
    card = dataset / CARD
    require(
        not card.exists() or is_unedited(card.read_text(encoding="utf-8", errors="replace")),
        f"{card} has been edited, and building would write it anew. Move it away first.",
    )


def _write_card(dataset: Path) -> None:
    finished = [
        describe_config(name, record["recipe"], result)
        for name, record in built_configs(dataset).items()
        if (result := read_result(dataset / name))
    ]
    write_text(dataset / CARD, dataset_card(finished))
