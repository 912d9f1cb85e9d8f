"""The `build` command: write a language or a generated task as one config of a Parquet dataset, with its card."""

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

# A dataset card shows this many rows, and this many tokens of each row of a language.
SAMPLE_ROWS = 3
SAMPLE_TOKENS = 128


def build(config: BuildConfig, without: Sequence[str] = ()) -> Outcome:
    """Write one config into the dataset folder `config.out`, unless it is already there, and update the card.

    `without` lists passages to leave out of a natural text, because a study will score its models on them.
    """
    contents = LanguageContents(config, without) if without else contents_of(config)
    run = Run(config.out / config_name(contents.recipe), "build", contents.recipe, contents.files)
    _check_destination(run, config.overwrite)
    with lock(config.out):
        # Check again, since another build may have written here in the meantime.
        _check_destination(run, config.overwrite)
        result = None if config.overwrite else read_result(run.folder)
        if result is None:
            # Write to a scratch folder, so that an existing config stays intact until the new one is complete.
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
    """Open the language or generated task that `config` names, without writing anything."""
    if parse_name(config.language).base in TASKS:
        return TaskContents(config)
    return LanguageContents(config)


class LanguageContents:
    """The recipe and file names of a language's config, and the means to write those files."""

    def __init__(self, config: BuildConfig, without: Sequence[str] = ()) -> None:
        reference = open_reference(config.reference)
        self.corpus = open_corpus(
            config.language, reference=reference, tokens=config.tokens, seed=config.seed, without=without
        )
        require(not isinstance(self.corpus, BuiltCorpus), f"{config.language} is already built.")
        self.recipe = self.corpus.recipe
        self.workers = config.workers
        self.blocks = {split: len(self.corpus.block_sizes(split)) for split in SPLITS}
        self.files = [file for split in SPLITS for file in shard_names(split, self.blocks[split])]
        if self.corpus.reference:
            self.files.append(REFERENCE)

    def write(self, folder: Path) -> Json:
        """Write both splits and the reference into `folder`, and return the contents of `result.json`."""
        corpus = self.corpus
        blocks_done = count(1)
        with progress(f"Building {corpus.title}, block", sum(self.blocks.values())) as update:
            splits = {
                split: write_split(corpus, split, folder, self.workers, lambda: update(next(blocks_done), ""))
                for split in SPLITS
            }
        if corpus.reference:
            (folder / REFERENCE).mkdir()
            corpus.reference.save(folder / REFERENCE)
        first_rows = corpus.block("train", 0).slice(0, SAMPLE_ROWS).to_lists()
        sample = "\n".join(corpus.spell(row[:SAMPLE_TOKENS]) for row in first_rows)
        return {**corpus.about(), "splits": splits, "statistics": _statistics(corpus), "sample": sample}


class TaskContents:
    """The recipe and file names of a generated task's config, and the means to write those files."""

    def __init__(self, config: BuildConfig) -> None:
        self.task = task = generated_task(config.language, config.seed)
        require(not (config.tokens or config.reference), f"{task.name} takes neither --tokens nor --reference.")
        self.recipe: Json = {
            "name": task.name,
            "config": task.config,
            "version": task.version,
            "seed": task.seed,
            "parameters": task.parameters,
        }
        self.files = [shard_names(split, 1)[0] for split in task.rows]

    def write(self, folder: Path) -> Json:
        """Write one Parquet file for each split into `folder`, and return the contents of `result.json`."""
        task = self.task
        splits = {}
        rows = []
        for split, file in zip(task.rows, self.files, strict=True):
            examples = task.load(split)
            table = pa.table(task.as_columns(examples))
            pq.write_table(table, folder / file, compression="zstd", row_group_size=10_000)
            splits[split] = examples.describe()
            rows += table.slice(0, SAMPLE_ROWS).select([names[0] for names in task.text_columns]).to_pylist()
        sample = "\n".join(" | ".join(row.values()) for row in rows[:SAMPLE_ROWS])
        about = {
            "rule": task.summary,
            "differences": "",
            "frequencies": "zipf" if isinstance(task, IntegerTask) else None,
        }
        return {**about, "splits": splits, "sample": sample}


def generated_task(name: str, seed: int) -> Generated:
    """Open a task with this seed, and raise an error unless prelingual generates its examples."""
    task = open_task(TaskConfig(task=f"{name},seed={seed}" if seed else name))
    if not isinstance(task, Generated):
        raise InputError(f"{task.name} comes from {task.source()}. Only generated tasks are built, such as listops.")
    return task


def _statistics(corpus: Corpus) -> Json:
    """Measure the uni-gram entropy and the repeat rate of the validation split, for the card."""
    counts = np.zeros(corpus.vocab_size, np.int64)
    repeats = 0.0
    for rows in corpus.blocks("validation"):
        counts += np.bincount(rows.ids, minlength=len(counts))
        repeats += repeat_rate(rows) * len(rows.ids)
    return {"unigram_entropy": entropy(counts), "repeat_rate": float(repeats / counts.sum())}


def _check_destination(run: Run, overwrite: bool) -> None:
    """Refuse a folder that holds unrelated files, another language, a conflicting config or an edited card."""
    dataset = run.folder.parent
    configs = built_configs(dataset)
    if not configs:
        require_unused(dataset)
    run.check(overwrite)
    other_languages = {run_file["recipe"]["name"] for name, run_file in configs.items() if name != run.folder.name}
    other_languages.discard(run.recipe["name"])
    require(
        not other_languages,
        f"{dataset} holds {', '.join(other_languages)}, and a dataset is one language. Choose another --out.",
    )
    card = dataset / CARD
    require(
        not card.exists() or is_unedited(card.read_text(encoding="utf-8", errors="replace")),
        f"{card} has been edited, and building would overwrite it. Move it away first.",
    )


def _write_card(dataset: Path) -> None:
    """Write the dataset's card, covering every finished config in its folder."""
    finished = [
        describe_config(name, run_file["recipe"], result)
        for name, run_file in built_configs(dataset).items()
        if (result := read_result(dataset / name))
    ]
    write_text(dataset / CARD, dataset_card(finished))
