"""Running a model over rows, each row on exactly one process."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from prelingual.datasets_scripts.rows import Rows
from prelingual.errors import Diverged
from prelingual.modeling.architectures import objective_of
from prelingual.modeling.batches import Batch, Packed, pack
from prelingual.modeling.processes import Processes
from prelingual.modeling.runtime import Runtime, fast_products
from prelingual.seeds import stream


def at_targets(measure: Callable[[Packed], Tensor], parts: Iterable[Batch], processes: Processes) -> np.ndarray:
    """`measure` at each target, in order. The parts are the same however many processes share them."""
    parts = list(parts)
    mine = range(processes.rank, len(parts), processes.count)

    @torch.no_grad()
    def run(part: Batch) -> np.ndarray:
        return measure(pack(part).to(processes.device))[: len(part.targets)].float().cpu().numpy()

    with fast_products(processes.device):
        measured = [(index, run(parts[index])) for index in mine]
    found = dict(processes.gather(measured))
    values = np.concatenate([found[index] for index in range(len(parts))]).astype(np.float64)
    if not np.isfinite(values).all():
        raise Diverged("The model's outputs are not finite, so no result was saved. If it was training, lower --lr.")
    return values


def predict(model: Any, rows: Rows, processes: Processes, runtime: Runtime) -> np.ndarray:
    """Each row's value or class. In fp32 on any machine: bf16 would round near values into ties."""
    order = np.argsort(rows.lengths, kind="stable")  # so that attention pads little
    batch = Batch.of_rows(rows.take(order), np.zeros(len(rows)))
    forward = replace(runtime, precision="fp32", flash=False, compiled=False).wrap(model.eval())
    outputs = at_targets(forward.outputs, runtime.split(batch, runtime.micro_batch), processes)[np.argsort(order)]
    return outputs[:, 0] if outputs.shape[1] == 1 else outputs.argmax(1)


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
    objective = objective_of(model.config)
    batch = objective.batch(rows, vocab_size, stream(0, "validation masks"))
    return Losses(batch, target_losses(model, batch, processes, runtime), objective.hidden_targets(batch))


def target_losses(model: Any, batch: Batch, processes: Processes, runtime: Runtime) -> np.ndarray:
    forward = replace(runtime, flash=False, compiled=False).wrap(model.eval())
    return at_targets(forward.losses, batch.split(runtime.micro_batch), processes)
