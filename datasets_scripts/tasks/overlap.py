"""The generated task `overlap`: predict what share of one sequence of integers is kept in a second sequence."""

import numpy as np

from prelingual.datasets_scripts.config import MAX_VOCAB_SIZE, TaskConfig
from prelingual.datasets_scripts.languages.base import random_permutations, shuffled_within
from prelingual.datasets_scripts.languages.brackets import matching_pairs
from prelingual.datasets_scripts.rows import Rows
from prelingual.datasets_scripts.tasks.base import Generated
from prelingual.datasets_scripts.tasks.examples import Examples
from prelingual.datasets_scripts.tasks.symbols import IntegerTask
from prelingual.datasets_scripts.tokenization.frequencies import Frequencies
from prelingual.datasets_scripts.tokenization.special_tokens import FIRST_ID
from prelingual.errors import require_range
from prelingual.names import Name
from prelingual.runs import Json
from prelingual.seeds import MAX_SEED, stream

SHORTEST, LONGEST = 6, 15
TRAIN_ROWS, MAX_TRAIN_ROWS = 6000, 2_000_000


class Overlap(Generated, IntegerTask):
    name = "overlap"
    version = "1.0.0"
    summary = (
        f"Two Zipf sequences of {SHORTEST} to {LONGEST} integers. The second keeps a random share of the first, "
        "reordered, and the label is that share."
    )
    columns = (
        "`sentence1` and `sentence2` hold integers with spaces between them, and `label` is the number to predict."
    )
    folder = "overlap"
    rows = {"train": TRAIN_ROWS, "validation": 1500}
    typical_tokens = 24
    label_range = (0, 1)
    longest_row = 2 * LONGEST + 3

    keys = ("vocab_size", "seed", "train")
    vocab_size, train = 2000, TRAIN_ROWS

    def __init__(self, name: Name, config: TaskConfig) -> None:
        super().__init__(name, config)
        require_range("vocab_size", self.vocab_size, FIRST_ID + 2, MAX_VOCAB_SIZE)
        require_range("seed", self.seed, 0, MAX_SEED)
        require_range("train", self.train, 2, MAX_TRAIN_ROWS)
        self.rows = {**self.rows, "train": self.train}

    @property
    def parameters(self) -> Json:
        """The default number of training rows is left out, as it is in stored runs."""
        return {key: value for key, value in super().parameters.items() if (key, value) != ("train", TRAIN_ROWS)}

    @staticmethod
    def dependencies(words: list[str]) -> list[tuple[int, int]]:
        return [(first, second) for first, second in matching_pairs(words) if first < words.index("|") < second]

    def generate(self, split: str) -> Examples:
        rng = stream(self.seed, f"overlap {split}")
        zipf = Frequencies.zipf(self.vocab_size - FIRST_ID)
        # One length for both sequences, so that the lengths do not give the label away.
        lengths = rng.integers(SHORTEST, LONGEST, self.rows[split], endpoint=True)
        kept = rng.integers(0, lengths, endpoint=True)
        first, fresh = zipf.draw(rng, int(lengths.sum())), zipf.draw(rng, int(lengths.sum()))
        second = np.where(random_permutations(rng, lengths) < np.repeat(kept, lengths), first, fresh)
        second = second[shuffled_within(rng, lengths)]
        sides = [[" ".join(map(str, row)) for row in Rows.of(side, lengths).to_lists()] for side in (first, second)]
        return Examples(list(zip(*sides, strict=True)), np.round(kept / lengths, 6))
