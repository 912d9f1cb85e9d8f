"""Scoring a language model on rows of tokens."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from prelingual.datasets_scripts.rows import Rows
from prelingual.evaluation.predict import at_targets
from prelingual.modeling.architectures import is_causal
from prelingual.modeling.batches import Batch
from prelingual.modeling.processes import Processes
from prelingual.modeling.runtime import Runtime
from prelingual.modeling.targets import hidden_targets, mask, next_tokens
from prelingual.seeds import stream


class Losses(NamedTuple):
    batch: Batch
    each: np.ndarray
    hidden: np.ndarray

    def by_row(self) -> tuple[np.ndarray, np.ndarray]:
        """How many tokens of each row were hidden, and the sum of their losses."""
        rows = np.searchsorted(self.batch.rows.offsets, self.batch.targets, side="right") - 1
        counts, sums = (np.bincount(rows, part, len(self.batch)) for part in (self.hidden, self.hidden * self.each))
        return counts, sums


def token_losses(model: Any, rows: Rows, vocab_size: int, processes: Processes, runtime: Runtime) -> Losses:
    """Every masked model meets the same masks."""
    causal = is_causal(model.config)
    batch = next_tokens(rows) if causal else mask(rows, vocab_size, stream(0, "validation masks"))
    return Losses(batch, target_losses(model, batch, processes, runtime), hidden_targets(batch, causal))


def target_losses(model: Any, batch: Batch, processes: Processes, runtime: Runtime) -> np.ndarray:
    forward = replace(runtime, flash=False, compiled=False).wrap(model.eval())
    return at_targets(forward.losses, batch.split(runtime.micro_batch), processes)
