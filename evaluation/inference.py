"""Running a model without gradients to get predictions and losses. Each row runs on exactly one process."""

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
from prelingual.modeling.fast_paths.base import FastPath
from prelingual.modeling.processes import Processes
from prelingual.modeling.runtime import Runtime, onednn_inference
from prelingual.modeling.stock_path import StockPath
from prelingual.seeds import stream


def at_targets(measure: Callable[[Packed], Tensor], micro_batches: Iterable[Batch], processes: Processes) -> np.ndarray:
    """Apply `measure` to each micro-batch, and return its value at every target position, in order.

    The processes share out whole micro-batches, so the batches are the same for any number of processes.
    """
    micro_batches = list(micro_batches)
    own_indices = range(processes.rank, len(micro_batches), processes.count)

    @torch.no_grad()
    def run(batch: Batch) -> np.ndarray:
        return measure(pack(batch).to(processes.device))[: len(batch.targets)].float().cpu().numpy()

    with onednn_inference(processes.device):
        measured = [(index, run(micro_batches[index])) for index in own_indices]
    by_index = dict(processes.gather(measured))
    values = np.concatenate([by_index[index] for index in range(len(micro_batches))]).astype(np.float64)
    if not np.isfinite(values).all():
        raise Diverged("The model's outputs are not finite, so no result was saved. If it was training, lower --lr.")
    return values


def predict(model: Any, rows: Rows, processes: Processes, runtime: Runtime) -> np.ndarray:
    """Return each row's predicted value or class. It always uses fp32, since bf16 would round close values to ties."""
    order = np.argsort(rows.lengths, kind="stable")  # so that attention pads little
    batch = Batch.of_rows(rows.take(order), np.zeros(len(rows)))
    forward = replace(runtime, precision="fp32", flash=False, compiled=False).wrap(model.eval())
    outputs = at_targets(forward.outputs, runtime.split(batch, runtime.micro_batch), processes)[np.argsort(order)]
    return outputs[:, 0] if outputs.shape[1] == 1 else outputs.argmax(1)


class TokenLosses(NamedTuple):
    """A language model's loss at each target position of a batch."""

    batch: Batch
    losses: np.ndarray
    hidden: np.ndarray
    """Whether each target was hidden from the model. Masked language modelling leaves some targets visible."""

    def by_row(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the number of hidden tokens in each row, and the sum of their losses."""
        rows = np.searchsorted(self.batch.rows.offsets, self.batch.targets, side="right") - 1
        counts = np.bincount(rows, self.hidden, len(self.batch))
        sums = np.bincount(rows, self.hidden * self.losses, len(self.batch))
        return counts, sums


def token_losses(
    model: Any, rows: Rows, vocab_size: int, processes: Processes, runtime: Runtime, output_only: bool = False
) -> TokenLosses:
    """Score rows with the model's own objective. The masks have a fixed seed, so they are the same for all models."""
    objective = objective_of(model.config)
    batch = objective.batch(rows, vocab_size, stream(0, "validation masks"), output_only=output_only)
    return TokenLosses(batch, target_losses(model, batch, processes, runtime), objective.hidden_targets(batch))


def target_losses(model: Any, batch: Batch, processes: Processes, runtime: Runtime) -> np.ndarray:
    """Return the loss at each target of a batch whose targets are already chosen."""
    return at_targets(_for_scoring(model, runtime).losses, batch.split(runtime.micro_batch), processes)


def target_predictions(model: Any, batch: Batch, processes: Processes, runtime: Runtime) -> np.ndarray:
    """Return the likeliest token at each target of a batch whose targets are already chosen."""
    forward = _for_scoring(model, runtime)
    return at_targets(lambda packed: forward.outputs(packed).argmax(1), batch.split(runtime.micro_batch), processes)


def _for_scoring(model: Any, runtime: Runtime) -> FastPath | StockPath:
    return replace(runtime, flash=False, compiled=False).wrap(model.eval())
