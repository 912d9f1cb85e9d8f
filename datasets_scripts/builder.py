"""Versioned `datasets` builders for any language or generated task, for use in Python without running `build`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import datasets
import pyarrow as pa

from prelingual.datasets_scripts.build import generated_task
from prelingual.datasets_scripts.corpora.built import as_table, id_type
from prelingual.datasets_scripts.corpora.corpus import SPLITS
from prelingual.datasets_scripts.corpora.opening import open_corpus
from prelingual.datasets_scripts.tokenization.reference import Reference
from prelingual.digests import digest
from prelingual.model_cards.reproduce import config_name


class LanguageBuilder(datasets.ArrowBasedBuilder):
    """A builder that gives the same rows as `prelingual build` writes for a language.

    For example, `LanguageBuilder("flat-parentheses:L4", tokens=10**6)`.
    """

    def __init__(
        self,
        language: str,
        *,
        reference: Path | str | None = None,
        tokens: int | None = None,
        seed: int = 0,
        cache_dir: str | None = None,
    ) -> None:
        loaded = Reference.load(Path(reference)) if reference else None
        self.corpus = open_corpus(language, reference=loaded, tokens=tokens, seed=seed)
        recipe = self.corpus.recipe
        super().__init__(
            cache_dir=cache_dir,
            dataset_name=recipe["name"],
            config_name=config_name(recipe),
            version=recipe["version"],
            hash=self.corpus.digest,  # part of the cache path, so that different rows never share a cache
        )

    def _info(self) -> datasets.DatasetInfo:
        ids = datasets.List(datasets.Value(id_type(self.corpus)))
        return datasets.DatasetInfo(features=datasets.Features({"input_ids": ids}))

    def _split_generators(self, dl_manager: Any) -> list[datasets.SplitGenerator]:
        # `datasets` treats a list argument as shards: it divides them among its workers, and shuffles them in a stream.
        blocks = {split: list(range(len(self.corpus.block_sizes(split)))) for split in SPLITS}
        return [datasets.SplitGenerator(split, {"split": split, "blocks": blocks[split]}) for split in SPLITS]

    def _generate_tables(self, split: str, blocks: list[int]) -> Iterator[tuple[Any, pa.Table]]:
        for position, index in enumerate(blocks):
            yield datasets.builder.Key(position, 0), as_table(self.corpus.block(split, index), id_type(self.corpus))


class TaskBuilder(datasets.ArrowBasedBuilder):
    """A builder that gives the same rows as `prelingual build` writes for a generated task.

    For example, `TaskBuilder("listops:short")`.
    """

    def __init__(self, task: str, *, seed: int = 0, cache_dir: str | None = None) -> None:
        self.task = generated_task(task, seed)
        super().__init__(
            cache_dir=cache_dir,
            dataset_name=self.task.name,
            config_name=self.task.config,
            version=self.task.version,
            hash=digest(self.task.parameters),
        )

    def _info(self) -> datasets.DatasetInfo:
        return datasets.DatasetInfo(features=datasets.Features.from_arrow_schema(self._table("validation").schema))

    def _split_generators(self, dl_manager: Any) -> list[datasets.SplitGenerator]:
        return [datasets.SplitGenerator(split, {"split": split}) for split in self.task.rows]

    def _generate_tables(self, split: str) -> Iterator[tuple[Any, pa.Table]]:
        yield datasets.builder.Key(0, 0), self._table(split)

    def _table(self, split: str) -> pa.Table:
        return pa.table(self.task.as_columns(self.task.load(split)))
