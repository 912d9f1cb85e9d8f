"""`--grow-rows`: start with short rows, in which a rule is easy to find, and let them grow to their full length."""

from functools import lru_cache

import numpy as np

from prelingual.datasets_scripts.corpora.corpus import BLOCK_TOKENS, Corpus
from prelingual.datasets_scripts.rows import Rows, offsets_of
from prelingual.seeds import stream
from prelingual.training.recipes.presets import Hyperparameters

FIRST_LIMIT = 8
"""The length of the longest row at the first step."""
MOST_STEPS_AT_ONCE = 32  # drawing has a fixed cost, which the steps of one draw share


class GrowingRows:
    """The short rows of a run's first `steps` steps. Each step has about as many tokens as one with full rows."""

    def __init__(self, corpus: Corpus, training: Hyperparameters) -> None:
        self.corpus, self.training = corpus, training
        self.steps = (
            round(training.grow_rows * training.steps) if corpus.longest > FIRST_LIMIT and corpus.can_grow else 0
        )
        tokens = training.steps * training.batch_size * self._mean_length(corpus.longest)
        self.are_drawn = bool(self.steps) and corpus.can_draw and tokens <= corpus.recipe["tokens"]
        """Whether short rows are whole new rows of the language. If not, they are pieces of the corpus's own rows.

        A run that repeats its corpus gets no new rows, since they would give it more data than `--tokens` allows.
        """
        self._steps_at_once = min(MOST_STEPS_AT_ONCE, max(1, BLOCK_TOKENS // (training.batch_size * corpus.longest)))
        self._draw = lru_cache(1)(self._draw_steps)

    def limit(self, step: int) -> int:
        """Return the length of a step's longest row. It grows as the square of the progress, so slowly at first."""
        return round(FIRST_LIMIT + (self.corpus.longest - FIRST_LIMIT) * (step / self.steps) ** 2)

    def drawn(self, step: int) -> Rows:
        """Return a step's rows, drawn from the language."""
        draw, within = divmod(step, self._steps_at_once)
        rows, starts = self._draw(draw)
        return rows.slice(starts[within], starts[within + 1])

    def row_count(self, step: int) -> int:
        """Return how many rows are drawn for a step. A row costs its length and two special tokens."""
        full, short = self._mean_length(self.corpus.longest), self._mean_length(self.limit(step))
        return round(self.training.batch_size * (full + 2) / (short + 2))

    def _mean_length(self, limit: int) -> float:
        return (min(self.corpus.shortest, limit) + limit) / 2

    def _draw_steps(self, number: int) -> tuple[Rows, list[int]]:
        """Draw the rows of several steps, and return them with the index at which each step's rows start."""
        first = number * self._steps_at_once
        steps = range(first, min(first + self._steps_at_once, self.steps))
        counts = np.array([self.row_count(step) for step in steps])
        limits = np.repeat([self.limit(step) for step in steps], counts)
        rows = self.corpus.draw(stream(self.training.seed, "growing rows", number), limits)
        return rows, offsets_of(counts).tolist()
