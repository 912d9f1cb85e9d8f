"""The `lime` language: given two of a rule, a case and their result, write the third."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from prelingual.datasets_scripts.languages.base import Dependencies, Language, compiled
from prelingual.datasets_scripts.rows import Rows
from prelingual.datasets_scripts.tokenization.frequencies import Frequencies
from prelingual.datasets_scripts.tokenization.special_tokens import SEPARATOR
from prelingual.errors import require

# The markers that list the three classes of symbols, and the punctuation of a case: `A : [ ... ] , B : [ ... ]`.
VARIABLES, OPERATORS, LETTERS, COLON, OPEN, CLOSE, COMMA = range(7)
FIRST_SYMBOL, SYMBOLS = 7, 1000
RULE, CASE, RESULT = range(3)
TASKS = frozendict(deduct=(RULE, CASE, RESULT), abduct=(RULE, RESULT, CASE), induct=(RESULT, CASE, RULE))
"""The order of a row's three parts. The last is the one to find."""


class Sizes(NamedTuple):
    """A row's numbers of letters and operators, and the ranges of its other sizes. Both ends are included."""

    letters: int
    operators: int
    variables: tuple[int, int]
    rule_operators: tuple[int, int]
    value: tuple[int, int]

    @property
    def longest_row(self) -> int:
        variables, operators, value = self.variables[1], self.rule_operators[1], self.value[1]
        classes = 3 + self.letters + self.operators + variables
        rule, case, result = 2 * variables + operators, variables * (value + 5) - 1, 2 * variables * value + operators
        return classes + rule + case + result + 3


SMALL, PAPER = Sizes(6, 4, (2, 3), (2, 5), (2, 4)), Sizes(24, 20, (3, 5), (5, 19), (2, 8))


@dataclass(frozen=True, kw_only=True)
class Lime(Language):
    name = "lime"
    version = "1.0.0"
    rule = (
        f"Each row draws its own variables, operators and letters from {SYMBOLS:,} tokens, and lists them. A rule "
        "is a string of variables and operators. A case gives each of its variables a string of letters and operators. "
        "The result is the rule with those put in. These three follow, each after the separator: deduct ends with the "
        "result, abduct with the case, and induct with the rule. The default config picks one of these for each row. "
        "The paper configs have the published, longer rows."
    )
    origin = "Wu et al. (2021)"
    configs = ("default", *TASKS, "paper", *(f"paper-{task}" for task in TASKS))
    can_grow = False

    task: str = ""
    paper: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_size(FIRST_SYMBOL + SYMBOLS)
        longest = self.sizes.longest_row
        require(self.max_length >= longest, f"A row of lime:{self.config} can have {longest} tokens. Raise max_length.")

    @classmethod
    def parse_config(cls, config: str) -> dict[str, Any]:
        super().parse_config(config)
        paper, task = config.startswith("paper"), config.rpartition("-")[2]
        longest = (PAPER if paper else SMALL).longest_row
        # The rule decides a row's length. `--tokens` counts drawn lengths, so this range has about the same mean.
        return {"task": task * (task in TASKS), "paper": paper, "min_length": 2 * longest // 5, "max_length": longest}

    @property
    def config(self) -> str:
        return "-".join(filter(None, ["paper" * self.paper, self.task])) or "default"

    @property
    def sizes(self) -> Sizes:
        return PAPER if self.paper else SMALL

    @property
    def uses_frequencies(self) -> bool:
        return False

    def dependencies(self, row: list[int]) -> Dependencies:
        """Pair each symbol after the lists with its latest earlier occurrence."""
        latest: dict[int, int] = {}
        pairs = []
        for position, token in enumerate(row):
            if token in latest and token >= FIRST_SYMBOL:
                pairs.append((latest[token], position))
            latest[token] = position
        return pairs

    def determined(self, row: list[int], causal: bool) -> list[int]:
        """The last part is determined if only one string fits the other two, which for deduction is always so."""
        ends = [position for position, token in enumerate(row) if token == SEPARATOR]
        first, second, third = (row[start + 1 : end] for start, end in zip(ends, [*ends[1:], len(row)], strict=True))
        variables, operators = row[1 : row.index(OPERATORS)], row[row.index(OPERATORS) + 1 : row.index(LETTERS)]
        answers: Iterator[object] = iter([third])
        if COLON in third:
            answers = _cases(first, second, set(variables), self.sizes.value, {})
        elif set(variables).isdisjoint(first):
            answers = _rules(first, {**{operator: [operator] for operator in operators}, **_values(second)})
        return list(range(ends[-1] + 1, len(row))) if len(list(islice(answers, 2))) == 1 else []

    def rows(self, rng: np.random.Generator, lengths: np.ndarray, frequencies: Frequencies) -> Rows:
        sizes, count = self.sizes, len(lengths)
        orders = np.array([TASKS[self.task]] if self.task else list(TASKS.values()))
        return Rows.of(
            *compiled(_lime_rows)(rng, orders[rng.integers(len(orders), size=count)], *sizes, sizes.longest_row)
        )


def _values(case: list[int]) -> dict[int, list[int]]:
    """Read each variable's string from a case."""
    opens = [position for position, token in enumerate(case) if token == OPEN]
    return {case[start - 2]: case[start + 1 : case.index(CLOSE, start)] for start in opens}


def _cases(
    rule: list[int], result: list[int], variables: set[int], sizes: tuple[int, int], known: dict[int, list[int]]
) -> Iterator[dict[int, list[int]]]:
    """Yield every case that turns the rule into the result, and agrees with the values that are `known`."""
    for step, symbol in enumerate(rule):
        if symbol in variables and symbol not in known:
            for size in range(sizes[0], min(sizes[1], len(result)) + 1):
                yield from _cases(rule[step:], result, variables, sizes, {**known, symbol: result[:size]})
            return
        value = known.get(symbol, [symbol])
        if result[: len(value)] != value:
            return
        result = result[len(value) :]
    if not result:
        yield known


def _rules(result: list[int], values: dict[int, list[int]]) -> Iterator[list[int]]:
    """Yield every string of symbols whose values make up the result."""
    if not result:
        yield []
    for symbol, value in values.items():
        if result[: len(value)] == value:
            yield from ([symbol, *rest] for rest in _rules(result[len(value) :], values))


def _lime_rows(
    rng: np.random.Generator,
    orders: np.ndarray,
    letters: int,
    operators: int,
    variable_range: tuple[int, int],
    operator_range: tuple[int, int],
    value_range: tuple[int, int],
    longest: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the tokens and lengths of rows whose parts come in these `orders`. Compiled with numba."""
    tokens, lengths = np.empty(len(orders) * longest + 1, np.int32), np.empty(len(orders), np.int64)
    symbols = np.arange(FIRST_SYMBOL, FIRST_SYMBOL + SYMBOLS)  # a row's variables, operators and letters come first
    rule = np.empty(longest, np.int64)  # as indices of `symbols`
    values, sizes = np.empty((variable_range[1], value_range[1]), np.int32), np.empty(variable_range[1], np.int64)

    def between(low: int, high: int) -> int:
        return low + int(rng.random() * (high - low + 1))

    def write(end: int, token: int) -> int:
        tokens[end] = token
        return end + 1

    def write_value(end: int, variable: int) -> int:
        for place in range(sizes[variable]):
            tokens[end + place] = values[variable, place]
        return end + sizes[variable]

    end = 0
    for row, order in enumerate(orders):
        first, variables = end, between(variable_range[0], variable_range[1])
        for place in range(variables + operators + letters):
            if place in (0, variables, variables + operators):
                end = write(end, VARIABLES if place == 0 else OPERATORS if place == variables else LETTERS)
            other = between(place, SYMBOLS - 1)
            symbols[place], symbols[other] = symbols[other], symbols[place]
            end = write(end, symbols[place])

        rule_length = 2 * variables + between(operator_range[0], operator_range[1])
        sizes[:] = 0
        for place in range(rule_length):  # each new symbol takes a random place, which shuffles them
            index = between(0, variables - 1) if place < 2 * variables else variables + between(0, operators - 1)
            other = between(0, place)
            rule[place] = rule[other]
            rule[other] = index
            if index < variables and not sizes[index]:
                sizes[index] = between(value_range[0], value_range[1])
                for step in range(sizes[index]):
                    values[index, step] = symbols[variables + between(0, operators + letters - 1)]

        for part in order:
            end = write(end, SEPARATOR)
            if part == CASE:
                for variable in range(variables):
                    if sizes[variable]:
                        end = write(write(write(end, symbols[variable]), COLON), OPEN)
                        end = write(write(write_value(end, variable), CLOSE), COMMA)
                end -= 1  # the last comma
                continue
            for index in rule[:rule_length]:
                end = write_value(end, index) if part == RESULT and index < variables else write(end, symbols[index])
        lengths[row] = end - first
    return tokens[:end], lengths
