"""Reading a corpus back from the folder that `build` wrote."""

from collections import deque
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from prelingual.datasets_scripts.corpus import SPLITS, Corpus
from prelingual.datasets_scripts.reference import Reference
from prelingual.datasets_scripts.rows import Rows
from prelingual.datasets_scripts.tasks import TASKS
from prelingual.errors import InputError, first_line, require, unknown
from prelingual.runs import Json, read_result, read_run

REFERENCE = "reference"


def built_configs(folder: Path) -> dict[str, Json]:
    """The run file of each config that a dataset's folder holds, finished or not."""
    records = {path.name: read_run(path) for path in sorted(folder.glob("[!.]*"))}
    return {name: record for name, record in records.items() if record and record["stage"] == "build"}


class BuiltCorpus(Corpus):
    """Each block is one Parquet row group, checked against its digest as it is read."""

    def __init__(self, folder: Path, config: str | None) -> None:
        configs = built_configs(folder)
        require(configs, f"{folder} holds no dataset made by `prelingual build`.")
        if config is None:
            require(len(configs) == 1, f"{folder} has the configs {', '.join(configs)}. Name one: {folder}:CONFIG.")
            [config] = configs
        if config not in configs:
            raise unknown(f"config of {folder}", config, configs)
        self.folder, self.recipe = folder / config, configs[config]["recipe"]
        require(self.recipe["name"] not in TASKS, f"{folder} holds the task {self.recipe['name']}, not a language.")
        result = read_result(self.folder)
        if result is None:
            raise InputError(f"The build of {self.folder} did not finish. Run the same `prelingual build` again.")
        self._splits = result["splits"]
        self._about: Json = {
            key: result[key] for key in ("rule", "differences", "origin", "frequencies") if key in result
        }
        self._places = {
            split: [(shard, group) for shard in self._splits[split]["shards"] for group in range(len(shard["blocks"]))]
            for split in SPLITS
        }
        for shard in (shard for split in SPLITS for shard in self._splits[split]["shards"]):
            path = self.folder / shard["file"]
            require(path.is_file() and path.stat().st_size == shard["bytes"], self._damaged(path, "missing or changed"))
        self.reference = Reference.load(self.folder / REFERENCE) if self.recipe["reference"] else None

    def about(self) -> dict[str, str]:
        return self._about

    def block_sizes(self, split: str) -> list[int]:
        return [shard["blocks"][group]["rows"] for shard, group in self._places[split]]

    def block(self, split: str, index: int) -> Rows:
        shard, group = self._places[split][index]
        path = self.folder / shard["file"]
        try:
            column = pq.ParquetFile(path).read_row_group(group, use_threads=False)["input_ids"].combine_chunks()
        except (pa.ArrowException, OSError) as error:
            raise InputError(self._damaged(path, first_line(error))) from None
        rows = Rows.of(column.flatten().to_numpy(), column.value_lengths().to_numpy())
        require(rows.digest == shard["blocks"][group]["digest"], self._damaged(path, "its rows have changed"))
        return rows

    def verify(self) -> None:
        for split in SPLITS:
            deque(self.blocks(split), maxlen=0)

    @staticmethod
    def _damaged(path: Path, how: str) -> str:
        return f"{path} is not as it was built ({how}). Build it again with --overwrite."
