from dataclasses import dataclass
from typing import ClassVar

from prelingual.datasets_scripts.hub import open_hub_dataset
from prelingual.datasets_scripts.tables import find_columns
from prelingual.datasets_scripts.tasks.base import Examples, Task


@dataclass(frozen=True, kw_only=True)
class Stsb(Task):
    name = "stsb"
    summary = "How alike two English sentences are, from 0 to 5, as crowd workers rated them (Cer et al. 2017)."
    source = "nyu-mll/glue"
    folder = "STS-B"
    rows: ClassVar = {"train": 5749, "validation": 1500, "test": 1379}
    typical_tokens = 38
    label_range = (0, 5)

    def fetch(self, split: str) -> Examples:
        advice = f"Or pass --data with a folder that holds GLUE's {self.folder}."
        dataset = open_hub_dataset(self.source, self.name, split, advice=advice)
        wanted = [*((column,) for column in self.text_columns), self.label_column]
        names = [dataset.column_names[index] for index in find_columns(self.source, dataset.column_names, wanted)]
        table = (
            (f"{self.source}, {split} row {number}", [row[name] for name in names])
            for number, row in enumerate(dataset.to_list(), 1)
        )
        return self.examples(table, split, self.source)
