"""The task `listops` (Nangia and Bowman 2018): generating expressions as Long Range Arena does, and evaluating them."""

from functools import cached_property
from typing import Any

import numpy as np
lazy import pyarrow as pa
lazy import pyarrow.compute as pc

from prelingual.datasets_scripts.config import TaskConfig
from prelingual.datasets_scripts.languages.base import compiled
from prelingual.datasets_scripts.rows import Rows
from prelingual.datasets_scripts.tasks.base import FileFormat, Generated, TableRows
from prelingual.datasets_scripts.tasks.examples import Examples
from prelingual.datasets_scripts.tasks.symbols import SymbolTask
from prelingual.errors import InputError, require_range
from prelingual.names import Name
from prelingual.runs import Json
from prelingual.seeds import MAX_SEED, stream

ALPHABET = (*"0123456789", "[MIN", "[MAX", "[MED", "[SM", "]")
MIN, MAX, MED, SUM, CLOSE = range(10, 15)
DRAWN_DEPTH, MAX_DEPTH = 10, 100
ROWS_AT_ONCE = 1000
# `values_of` returns one of these negative codes for a malformed expression.
EXTRA_CLOSE, NO_ARGUMENT, NEVER_CLOSED, TRAILING_SYMBOLS, TOO_DEEP = range(-1, -6, -1)
FAULTS = frozendict(
    {
        EXTRA_CLOSE: "has a ] that closes nothing",
        NO_ARGUMENT: "has an operator with no argument",
        NEVER_CLOSED: "has an operator that is never closed",
        TRAILING_SYMBOLS: "goes on after its end",
        TOO_DEEP: f"nests more than {MAX_DEPTH} deep, which is the limit",
    }
)
LENGTHS = frozendict(long=(500, 2000), medium=(200, 500), short=(8, 32))
"""For each config, the exclusive lower and upper bounds on the number of symbols in a row."""
GENERATION_ORDER = ("test", "validation", "train")  # so that scoring need not generate the training rows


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
    english_names = {"[MIN": "min", "[MAX": "max", "[MED": "median", "[SM": "sum"}
    text_columns = (("expression", "Source"),)
    label_column = ("label", "Target")
    file_format = FileFormat(default_header=("label", "expression"), loose_names=True)
    keys = ("seed",)

    def __init__(self, name: Name, config: TaskConfig) -> None:
        super().__init__(name, config)
        require_range("seed", self.seed, 0, MAX_SEED)
        above, below = LENGTHS[self.config]
        self.typical_tokens = (2 * above + below) // 3

    @property
    def parameters(self) -> Json:
        if self.data:
            return {}
        above, below = LENGTHS[self.config]
        return {"config": self.config, "min_length": above + 1, "max_length": below - 1, "seed": self.seed}

    def generate(self, split: str) -> Examples:
        first = sum(self.rows[earlier] for earlier in GENERATION_ORDER[: GENERATION_ORDER.index(split)])
        drawn = draw_distinct(first + self.rows[split], *LENGTHS[self.config], self.seed)
        rows = drawn.slice(first, len(drawn))
        return Examples([], values_of(rows).astype(float), symbols=rows)

    def split_symbols(self, text: str) -> list[str]:
        """Split an expression, dropping the redundant round parentheses that the published files have."""
        return text.upper().replace("(", " ").replace(")", " ").replace("]", " ] ").split()

    @cached_property
    def _symbol_indices(self) -> dict[str, int]:
        return {**super()._symbol_indices, "[SUM": ALPHABET.index("[SM")}

    def make_examples(self, rows: TableRows, labels: np.ndarray) -> Examples:
        """Parse rows from a file, and check that each expression is well formed and has the value of its label."""
        examples = super().make_examples(rows, labels)
        values = values_of(examples.sequences)
        for index in np.flatnonzero((values < 0) | ((values != labels) & ~np.isnan(labels))):
            fault = FAULTS.get(values[index], f"has the value {values[index]}, but its label is {labels[index]:g}")
            raise InputError(f"{rows[index][0]}: the expression {fault}.")
        return examples

    @staticmethod
    def dependencies(words: list[str]) -> list[tuple[int, int]]:
        opened, pairs = list[int](), []
        for position, word in enumerate(words):
            if word == "]":
                pairs.append((opened.pop(), position))
            elif word.startswith("["):
                opened.append(position)
        return pairs

    def as_columns(self, examples: Examples) -> dict[str, Any]:
        return {"expression": _as_strings(examples.sequences), "label": examples.labels.astype(np.int64)}


def draw_distinct(count: int, above: int, below: int, seed: int) -> Rows:
    """Generate `count` distinct expressions whose lengths are strictly between `above` and `below`.

    With the same seed, a smaller `count` gives a prefix of the rows of a larger one.
    """
    rng = stream(seed, "listops", above, below)
    rows: dict[bytes, None] = {}  # the keys are the distinct rows, in the order in which they were drawn
    symbols = np.empty((ROWS_AT_ONCE, below + DRAWN_DEPTH), np.uint8)
    lengths = np.empty(ROWS_AT_ONCE, np.int64)
    while len(rows) < count:
        compiled(_draw)(rng, above, below, symbols, lengths)
        rows |= dict.fromkeys(row[:length].tobytes() for row, length in zip(symbols, lengths, strict=True))
    return Rows.from_bytes(list(rows)[:count])


def values_of(rows: Rows) -> np.ndarray:
    """Evaluate each row. The result is a digit, or a key of `FAULTS` if the expression is malformed."""
    return compiled(_evaluate)(rows.ids, rows.offsets)


def _as_strings(rows: Rows) -> Any:
    """Return an Arrow array with each row's symbols joined by spaces."""
    return pc.binary_join(
        pa.ListArray.from_arrays(rows.offsets.astype(np.int32), pa.array(ALPHABET).take(rows.ids)), " "
    )


def _draw(rng: np.random.Generator, above: int, below: int, symbols: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Fill `symbols` and `lengths` by rejection sampling. A tree is abandoned as soon as it is too long."""
    left = np.empty(DRAWN_DEPTH, np.int64)  # the arguments that each open operator still needs
    for row in range(len(symbols)):
        length = 0
        while not above < length < below:
            length = depth = 0
            while length < below and (depth or not length):
                # One random number makes four uniform, independent choices: operator or digit (1 in 4 is an
                # operator), which operator (4), its number of arguments (9), and which digit (10).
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
    """Evaluate each row with a stack of open operators. Numba compiles this loop."""
    values = np.full(len(offsets) - 1, NEVER_CLOSED)
    operators = np.empty(MAX_DEPTH + 1, np.int64)
    tallies = np.empty((MAX_DEPTH + 1, 10), np.int64)  # each open operator's count of each digit among its arguments
    for row in range(len(values)):
        depth = 0
        for position in range(offsets[row], offsets[row + 1]):
            value = int(symbols[position])
            if MIN <= value <= SUM:
                if depth == MAX_DEPTH:
                    values[row] = TOO_DEEP
                    break
                depth += 1
                operators[depth], tallies[depth] = value, 0
                continue
            if value == CLOSE:
                count = tallies[depth].sum() if depth else 0
                if not count:
                    values[row] = NO_ARGUMENT if depth else EXTRA_CLOSE
                    break
                # Find the arguments' sum, minimum, maximum, and lower and upper median.
                total = seen = lowest = highest = lower = upper = 0
                for digit in range(10):
                    if tallies[depth, digit]:
                        if not seen:
                            lowest = digit
                        highest = digit
                        if seen <= (count - 1) // 2:
                            lower = digit
                        if seen <= count // 2:
                            upper = digit
                        total += digit * tallies[depth, digit]
                        seen += tallies[depth, digit]
                value = (lowest, highest, (lower + upper) // 2, total % 10)[operators[depth] - MIN]
                depth -= 1
            if not depth:
                if position + 1 == offsets[row + 1]:
                    values[row] = value
                elif symbols[position + 1] == CLOSE:
                    values[row] = EXTRA_CLOSE
                else:
                    values[row] = TRAILING_SYMBOLS
                break
            tallies[depth, value] += 1
    return values
