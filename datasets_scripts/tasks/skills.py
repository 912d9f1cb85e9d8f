"""The algorithmic skills of Shinnick et al. (2025): a causal model reads a prompt of integers and writes an answer."""

from functools import cached_property
from typing import Any

import numpy as np

from prelingual.datasets_scripts.config import TaskConfig
from prelingual.datasets_scripts.tasks.base import Generated
from prelingual.datasets_scripts.tasks.examples import Examples
from prelingual.datasets_scripts.tasks.symbols import Symbolic
from prelingual.datasets_scripts.tokenization.special_tokens import FIRST_ID
from prelingual.errors import require_range
from prelingual.names import Name
from prelingual.runs import Json
from prelingual.seeds import MAX_SEED, stream

TRAIN_ROWS, MAX_TRAIN_ROWS, TEST_ROWS = 60_000, 10_000_000, 4000

type Problem = tuple[list[int], list[int]]
"""A prompt and its answer."""


class Skill(Generated, Symbolic):
    """A row's two texts are a prompt and an answer. Its label is the number of tokens in the answer.

    A prediction is how many of those are right, each given the true tokens before it.
    """

    version = "1.0.0"
    columns = "`prompt` and `answer` hold integers with spaces between them. Only the answer is predicted."
    text_columns = (("prompt",), ("answer",))
    metrics = ("accuracy", "exact_match")
    scorers = frozendict(accuracy="ratio", exact_match="accuracy")
    scored = ("test",)
    rows = {"train": TRAIN_ROWS, "test": TEST_ROWS}
    largest: int
    """The largest integer in any row."""
    longest_row: int
    """The length of the longest row, including the start token."""
    copied_from: range = range(0)
    """If an answer is made of the prompt's own tokens, the integers that those are among."""

    keys = ("seed", "train")
    train = TRAIN_ROWS

    def __init__(self, name: Name, config: TaskConfig) -> None:
        super().__init__(name, config)
        require_range("seed", self.seed, 0, MAX_SEED)
        require_range("train", self.train, 2, MAX_TRAIN_ROWS)
        self.rows = {**self.rows, "train": self.train}

    @property
    def vocab_size(self) -> int:
        return FIRST_ID + self.largest + 1

    @property
    def parameters(self) -> Json:
        return {"config": self.config, "seed": self.seed, **({"train": self.train} if self.train != TRAIN_ROWS else {})}

    @property
    def is_symmetric(self) -> bool:
        return False

    def outline(self) -> Json:
        prompt, answer = self._test.texts[0]
        return {**super().outline(), "prompt": prompt, "answer": answer}

    def problems(self, rng: np.random.Generator, count: int) -> list[Problem]:
        raise NotImplementedError

    def read(self, split: str) -> Examples:
        if self.data:
            return _as_examples(self.parse_texts(self.read_table(self.require_split(split), labelled=False)))
        return self.generate(split)

    def generate(self, split: str) -> Examples:
        """Draw a split. A training row whose prompt is among the test rows' is dropped, and another takes its place."""
        if split == "test":
            return self._test
        tested = {prompt for prompt, _ in self._test.texts}
        rng, texts = stream(self.seed, f"{self.name} train"), list[tuple[str, ...]]()
        while len(texts) < self.rows[split]:
            texts += [row for row in self._spelled(rng, TEST_ROWS) if row[0] not in tested]
        return _as_examples(texts[: self.rows[split]])

    def as_columns(self, examples: Examples) -> dict[str, Any]:
        return {name: column for name, column in super().as_columns(examples).items() if name != "label"}

    @cached_property
    def _test(self) -> Examples:
        return _as_examples(self._spelled(stream(self.seed, f"{self.name} test"), TEST_ROWS))

    def _spelled(self, rng: np.random.Generator, count: int) -> list[tuple[str, ...]]:
        words = list(map(str, range(self.largest + 1)))
        return [tuple(" ".join([words[token] for token in part]) for part in row) for row in self.problems(rng, count)]


class Haystack(Skill):
    name = folder = "haystack"
    summary = (
        "Find a value by its key. A prompt is 1 to 30 pairs of a key (128 to 157, all different) and a value (1 to "
        "127), and then one of those keys plus 30. The answer is that key's value."
    )
    largest, longest_row, typical_tokens = 187, 63, 34
    copied_from = range(1, 128)

    def problems(self, rng: np.random.Generator, count: int) -> list[Problem]:
        keys = rng.permuted(np.tile(np.arange(128, 158), (count, 1)), axis=1)
        pairs = np.stack([keys, rng.integers(1, 128, keys.shape)], 2).reshape(count, -1).tolist()
        sizes = rng.integers(1, 31, count)
        return [
            ([*row[: 2 * size], row[2 * asked] + 30], [row[2 * asked + 1]])
            for row, size, asked in zip(pairs, sizes.tolist(), rng.integers(sizes).tolist(), strict=True)
        ]


class Arithmetic(Skill):
    """Operands have the digits 0 to 9, and the answer has 20 to 29. The operator is 10, "=" is 11, and 30 stops."""

    largest = 30
    digits = 5

    def result(self, first: int, second: int) -> int:
        raise NotImplementedError

    def problems(self, rng: np.random.Generator, count: int) -> list[Problem]:
        is_reversed = self.config == "reversed"
        digits = 2 * self.digits if is_reversed else self.digits

        def spell(number: int, zero: int) -> list[int]:
            return [zero + int(digit) for digit in str(number)[:: -1 if is_reversed else 1]]

        return [
            ([*spell(first, 0), 10, *spell(second, 0), 11], [*spell(self.result(first, second), 20), 30])
            for first, second in rng.integers(10 ** (digits - 1), 10**digits, (count, 2)).tolist()
        ]


class Addition(Arithmetic):
    name = folder = "addition"
    summary = (
        "Add two numbers of 5 digits. In the reversed config they have 10 digits, and all three numbers are written "
        "from their lowest digit."
    )
    configs = ("default", "reversed")
    longest_row, typical_tokens = 35, 20

    def result(self, first: int, second: int) -> int:
        return first + second


class Multiplication(Arithmetic):
    name = folder = "multiplication"
    summary = "Multiply two numbers of 5 digits."
    longest_row = typical_tokens = 24

    def result(self, first: int, second: int) -> int:
        return first * second


class Sorting(Skill):
    name = folder = "sorting"
    summary = "Sort 10 draws from the integers 0 to 99. The prompt ends in 100."
    largest, longest_row, typical_tokens = 100, 22, 22
    copied_from = range(100)

    def problems(self, rng: np.random.Generator, count: int) -> list[Problem]:
        return [([*row, 100], sorted(row)) for row in rng.integers(100, size=(count, 10)).tolist()]


def _as_examples(texts: list[tuple[str, ...]]) -> Examples:
    return Examples(texts, np.array([len(answer.split()) for _, answer in texts], float))
