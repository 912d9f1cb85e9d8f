"""Any language or generated task as a versioned `datasets` builder, for use in Python without a built folder."""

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
    """`LanguageBuilder("flat-parentheses:L4", tokens=10**6)` has the rows that `build` would write."""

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
            hash=self.corpus.digest,  # a part of the cache's path, so that other rows never share one
        )

    def _info(self) -> datasets.DatasetInfo:
        ids = datasets.List(datasets.Value(id_type(self.corpus)))
        return datasets.DatasetInfo(features=datasets.Features({"input_ids": ids}))

    def _split_generators(self, dl_manager: Any) -> list[datasets.SplitGenerator]:
        # `datasets` shares a list out among its workers, and shuffles a stream by it.
        blocks = {split: list(range(len(self.corpus.block_sizes(split)))) for split in SPLITS}
        return [datasets.SplitGenerator(split, {"split": split, "blocks": blocks[split]}) for split in SPLITS]

    def _generate_tables(self, split: str, blocks: list[int]) -> Iterator[tuple[Any, pa.Table]]:
        for position, index in enumerate(blocks):
            yield datasets.builder.Key(position, 0), as_table(self.corpus.block(split, index), id_type(self.corpus))


class TaskBuilder(datasets.ArrowBasedBuilder):
    """`TaskBuilder("listops:short")` has the rows that `build` would write."""

    def __init__(self, task: str, *, seed: int = 0, cache_dir: str | None = None) -> None:
        self.task = found = generated_task(task, seed)
        names = {"dataset_name": found.name, "config_name": found.config, "version": found.version}
        super().__init__(cache_dir=cache_dir, hash=digest(found.parameters), **names)

    def _info(self) -> datasets.DatasetInfo:
        return datasets.DatasetInfo(features=datasets.Features.from_arrow_schema(self._table("validation").schema))

    def _split_generators(self, dl_manager: Any) -> list[datasets.SplitGenerator]:
        return [datasets.SplitGenerator(split, {"split": split}) for split in self.task.rows]

    def _generate_tables(self, split: str) -> Iterator[tuple[Any, pa.Table]]:
        yield datasets.builder.Key(0, 0), self._table(split)

    def _table(self, split: str) -> pa.Table:
        return pa.table(self.task.as_columns(self.task.load(split)))
