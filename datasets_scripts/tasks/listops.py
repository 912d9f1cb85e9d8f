"""ListOps' expressions (Nangia and Bowman 2018): drawing them by Long Range Arena's rule, and evaluating them."""

from functools import cached_property
from typing import Any

import numpy as np
lazy import pyarrow as pa
lazy import pyarrow.compute as pc

from prelingual.datasets_scripts.config import MAX_SEED, TaskConfig
from prelingual.datasets_scripts.languages.base import compiled
from prelingual.datasets_scripts.rows import Rows
from prelingual.datasets_scripts.tasks.base import FileFormat, Generated, TableRows
from prelingual.datasets_scripts.tasks.examples import Examples
from prelingual.datasets_scripts.tasks.symbols import SymbolTask
from prelingual.errors import InputError, require_range
from prelingual.names import Name
from prelingual.runs import Json
from prelingual.seeds import stream

ALPHABET = (*"0123456789", "[MIN", "[MAX", "[MED", "[SM", "]")
MIN, MAX, MED, SUM, CLOSE = range(10, 15)
DRAWN_DEPTH, MAX_DEPTH = 10, 100
ROWS_AT_ONCE = 1000
FAULTS = {
    -1: "has a ] that closes nothing",
    -2: "has an operator with no argument",
    -3: "has an operator that is never closed",
    -4: "goes on after its end",
    -5: f"nests more than {MAX_DEPTH} deep, which is the limit",
}
LENGTHS = {"long": (500, 2000), "medium": (200, 500), "short": (8, 32)}
DRAWN_IN_ORDER = ("test", "validation", "train")  # so that scoring need not draw the training rows


class ListOps(Generated, SymbolTask):
    name = folder = "listops"
    version = "1.0.0"
    summary = (
        "The value of nested MIN, MAX, MED (the median, rounded down) and SM (the sum modulo 10) of digits "
        "(Nangia and Bowman 2018), drawn by Long Range Arena's rule (Tay et al. 2021)."
    )
    columns = "`expression` holds symbols with spaces between them, and `label` is its value."
    example = 'text = "[MAX 2 9 [MIN 4 7 ] 0 ]"'
    configs = tuple(LENGTHS)
    rows = {"train": 96_000, "validation": 2000, "test": 2000}
    alphabet, classes = ALPHABET, ALPHABET[:10]
    words_for = {"[MIN": "min", "[MAX": "max", "[MED": "median", "[SM": "sum"}
    text_columns, label_column = (("expression", "Source"),), ("label", "Target")
    file_format = FileFormat(headless=("label", "expression"), loose_names=True)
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

    def generate(self, split: str) -> Examples:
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

    def examples(self, rows: TableRows, labels: np.ndarray) -> Examples:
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


def _spell(rows: Rows) -> Any:
    return pc.binary_join(
        pa.ListArray.from_arrays(rows.offsets.astype(np.int32), pa.array(ALPHABET).take(rows.ids)), " "
    )


def draw_distinct(count: int, above: int, below: int, seed: int) -> Rows:
    """Of lengths strictly between the bounds. Fewer rows are the start of more."""
    rng, rows = stream(seed, "listops", above, below), dict[bytes, None]()
    symbols, lengths = np.empty((ROWS_AT_ONCE, below + DRAWN_DEPTH), np.uint8), np.empty(ROWS_AT_ONCE, np.int64)
    while len(rows) < count:
        compiled(_draw)(rng, above, below, symbols, lengths)
        rows |= {row[:length].tobytes(): None for row, length in zip(symbols, lengths, strict=True)}
    return Rows.from_bytes(list(rows)[:count])


def values_of(rows: Rows) -> np.ndarray:
    """Each row's digit, or a key of `FAULTS`."""
    return compiled(_evaluate)(rows.ids, rows.offsets)


def _draw(rng: np.random.Generator, above: int, below: int, symbols: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """By rejection, but a tree is given up as soon as it is too long."""
    left = np.empty(DRAWN_DEPTH, np.int64)  # the arguments that each open operator still needs
    for row in range(len(symbols)):
        length = 0
        while not above < length < below:
            length = depth = 0
            while length < below and (depth or not length):
                # One number makes four even and independent choices: 4 × 4 × 9 × 10.
                choice = int(rng.random() * 1440)
                if depth < DRAWN_DEPTH - 1 and choice % 4 == 0:
                    symbols[row, length], left[depth] = MIN + choice // 4 % 4, 2 + choice // 16 % 9
                    length, depth = length + 1, depth + 1
                    continue
                symbols[row, length] = choice // 144
                length += 1
                while depth:
                    left[depth - 1] -= 1
                    if left[depth - 1]:
                        break
                    symbols[row, length] = CLOSE
                    length, depth = length + 1, depth - 1
        lengths[row] = length
    return lengths


def _evaluate(symbols: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    values = np.full(len(offsets) - 1, -3)
    operators = np.empty(MAX_DEPTH + 1, np.int64)
    tallies = np.empty((MAX_DEPTH + 1, 10), np.int64)  # how often each open operator has met each digit
    for row in range(len(values)):
        depth = 0
        for place in range(offsets[row], offsets[row + 1]):
            value = int(symbols[place])
            if MIN <= value <= SUM:
                if depth == MAX_DEPTH:
                    values[row] = -5
                    break
                depth += 1
                operators[depth], tallies[depth] = value, 0
                continue
            if value == CLOSE:
                count = tallies[depth].sum() if depth else 0
                if not count:
                    values[row] = -2 if depth else -1
                    break
                # The sum, the ends and the two middles of the arguments in order.
                total = seen = lowest = highest = lower = upper = 0
                for digit in range(10):
                    if tallies[depth, digit]:
                        lowest, highest = lowest if seen else digit, digit
                        lower, upper = (
                            digit if seen <= (count - 1) // 2 else lower,
                            digit if seen <= count // 2 else upper,
                        )
                        total, seen = total + digit * tallies[depth, digit], seen + tallies[depth, digit]
                value = (lowest, highest, (lower + upper) // 2, total % 10)[operators[depth] - MIN]
                depth -= 1
            if not depth:
                values[row] = value if place + 1 == offsets[row + 1] else -1 if symbols[place + 1] == CLOSE else -4
                break
            tallies[depth, value] += 1
    return values
