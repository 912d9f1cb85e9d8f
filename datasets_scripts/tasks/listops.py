from functools import cached_property
from typing import Any

import numpy as np

from prelingual.datasets_scripts.config import MAX_SEED, TaskConfig
from prelingual.datasets_scripts.examples import Examples
from prelingual.datasets_scripts.expressions import ALPHABET, FAULTS, draw_distinct, values_of
from prelingual.datasets_scripts.names import Name
from prelingual.datasets_scripts.rows import Rows as SymbolRows
from prelingual.datasets_scripts.tasks.base import Rows
from prelingual.datasets_scripts.tasks.sequences import Sequences
from prelingual.errors import InputError, require_range
from prelingual.runs import Json

LENGTHS = {"long": (500, 2000), "medium": (200, 500), "short": (8, 32)}
DRAWN_IN_ORDER = ("test", "validation", "train")  # so that scoring need not draw the training rows


class ListOps(Sequences):
    name = folder = "listops"
    version = "1.0.0"
    summary = (
        "The value of nested MIN, MAX, MED (the median, rounded down) and SM (the sum modulo 10) of digits "
        "(Nangia and Bowman 2018), drawn by Long Range Arena's rule (Tay et al. 2021)."
    )
    columns = "`expression` holds symbols with spaces between them, and `label` is its value."
    example = 'text = "[MAX 2 9 [MIN 4 7 ] 0 ]"'
    generated = loose_file_names = True
    configs = tuple(LENGTHS)
    rows = {"train": 96_000, "validation": 2000, "test": 2000}
    alphabet, classes = ALPHABET, ALPHABET[:10]
    words_for = {"[MIN": "min", "[MAX": "max", "[MED": "median", "[SM": "sum"}
    text_columns, label_column = (("expression", "Source"),), ("label", "Target")
    headless = ("label", "expression")
    keys = ("seed",)

    def __init__(self, name: Name, config: TaskConfig) -> None:
        super().__init__(name, config)
        require_range("seed", self.seed, 0, MAX_SEED)
        above, below = LENGTHS[self.config]
        self.typical_tokens = (2 * above + below) // 3

    @property
    def parameters(self) -> Json:
        above, below = LENGTHS[self.config]
        return (
            {}
            if self.data
            else {"config": self.config, "min_length": above + 1, "max_length": below - 1, "seed": self.seed}
        )

    def read(self, split: str) -> Examples:
        if self.data:
            return super().read(split)
        first = sum(self.rows[earlier] for earlier in DRAWN_IN_ORDER[: DRAWN_IN_ORDER.index(split)])
        drawn = draw_distinct(first + self.rows[split], *LENGTHS[self.config], self.seed)
        rows = drawn.slice(first, len(drawn))
        return Examples([], values_of(rows).astype(float), symbols=rows)

    def words(self, text: str) -> list[str]:
        """The published files add round parentheses, which say nothing that the square ones do not."""
        return text.upper().replace("(", " ").replace(")", " ").replace("]", " ] ").split()

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {**super()._numbers, "[SUM": ALPHABET.index("[SM")}

    def examples(self, rows: Rows, labels: np.ndarray) -> Examples:
        examples = super().examples(rows, labels)
        values = values_of(examples.sequences)
        for index in np.flatnonzero((values < 0) | ((values != labels) & ~np.isnan(labels))):
            fault = FAULTS.get(values[index], f"has the value {values[index]}, but its label is {labels[index]:g}")
            raise InputError(f"{rows[index][0]}: the expression {fault}.")
        return examples

    @staticmethod
    def dependencies(words: list[str]) -> list[tuple[int, int]]:
        opened, pairs = list[int](), []
        for place, word in enumerate(words):
            if word == "]":
                pairs.append((opened.pop(), place))
            elif word.startswith("["):
                opened.append(place)
        return pairs

    def as_columns(self, examples: Examples) -> dict[str, Any]:
        return {"expression": _spell(examples.sequences), "label": examples.labels.astype(np.int64)}


def _spell(rows: SymbolRows) -> Any:
    import pyarrow as pa
    import pyarrow.compute as pc

    return pc.binary_join(
        pa.ListArray.from_arrays(rows.offsets.astype(np.int32), pa.array(ALPHABET).take(rows.ids)), " "
    )
