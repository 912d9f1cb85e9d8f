"""The batch that every objective and task uses, as NumPy arrays (`Batch`) and as tensors (`Packed`).

A batch is rows of tokens, the positions at which the model predicts (the targets), and a label for each target.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from prelingual.datasets_scripts.rows import Rows, row_positions

FILLER_LENGTH = 32
"""The most tokens in a filler row. See `pack`."""
GRAPH_TOKENS, GRAPH_ROWS = 512, 64
"""For a CUDA graph, the numbers of tokens and of rows are rounded up to multiples of these."""


@dataclass(frozen=True, eq=False)
class Batch:
    rows: Rows
    """The token ids, including special tokens."""
    targets: np.ndarray
    """Increasing indices into `rows.ids` at which the model predicts, such as masked tokens or each row's `<s>`."""
    labels: np.ndarray
    """One label for each target. Integers are classes, and floats are regression targets."""

    @classmethod
    def of_rows(cls, rows: Rows, labels: np.ndarray) -> Batch:
        """Make a batch with one label for each row, whose target is the row's first token."""
        return cls(rows, rows.offsets[:-1], labels)

    @classmethod
    def of_answers(cls, rows: Rows, answer_lengths: np.ndarray) -> Batch:
        """Make a batch in which each of a row's last few tokens is predicted from the position before it."""
        lengths = answer_lengths.astype(int)
        targets = np.repeat(rows.offsets[1:] - lengths - 1, lengths) + row_positions(lengths)
        return cls(rows, targets, rows.ids[targets + 1])

    def __len__(self) -> int:
        return len(self.rows)

    def slice(self, start: int, stop: int) -> Batch:
        first, last = self.rows.offsets[start], self.rows.offsets[stop]
        low, high = np.searchsorted(self.targets, [first, last])
        return Batch(self.rows.slice(start, stop), self.targets[low:high] - first, self.labels[low:high])

    def share(self, rank: int, processes: int) -> Batch:
        """Return part number `rank` of this batch, when it is divided evenly into `processes` parts."""
        return self.slice(len(self) * rank // processes, len(self) * (rank + 1) // processes)

    def split(self, rows: int) -> Iterator[Batch]:
        """Divide the batch evenly into as few parts as possible, each with at most this many rows."""
        parts = -(-len(self) // rows)
        return (self.share(part, parts) for part in range(parts))

    def by_length(self) -> Batch:
        """Return the same batch with its rows sorted from shortest to longest."""
        order = np.argsort(self.rows.lengths, kind="stable")
        rows = self.rows.take(order)
        moved = Rows(np.arange(len(self.targets)), np.searchsorted(self.targets, self.rows.offsets)).take(order)
        shifts = np.repeat(rows.offsets[:-1] - self.rows.offsets[order], moved.lengths)
        return Batch(rows, self.targets[moved.ids] + shifts, self.labels[moved.ids])

    def group(self, tokens: int, padding: float) -> Iterator[Batch]:
        """Divide a batch that is sorted by length into parts of similar length.

        Once padded, a part has at most `tokens` tokens, of which at most `padding` are padding.
        """
        start = real = 0
        for index, length in enumerate(self.rows.lengths.tolist()):
            padded = (index + 1 - start) * length
            if index > start and (padded > tokens or padded - real - length > padding):
                yield self.slice(start, index)
                start, real = index, 0
            real += length
        if len(self):
            yield self.slice(start, len(self))


class Packed(NamedTuple):
    """A batch as tensors, with its rows concatenated instead of padded."""

    ids: Tensor
    positions: Tensor
    """Each token's position within its row."""
    offsets: Tensor
    """The index at which each row starts, followed by the total number of tokens."""
    targets: Tensor
    labels: Tensor
    weights: Tensor
    """Each target's weight in the loss of the global batch. Filler targets have zero."""

    def to(self, device: torch.device) -> Packed:
        if device.type != "cuda":
            return Packed(*(tensor.to(device) for tensor in self))
        return Packed(*(tensor.pin_memory().to(device, non_blocking=True) for tensor in self))


def pack(batch: Batch, weight: float = 1.0, for_graphs: bool = False) -> Packed:
    """Convert a batch to tensors, adding filler tokens and targets so that few distinct shapes occur.

    Each new shape costs a CUDA graph on a GPU, and new bf16 kernels and heap fragmentation on a CPU. Filler has no
    weight in the loss, and adds under 3% to a large batch. A small batch costs a GPU the same at any size, so
    `for_graphs` rounds it up much further, and adds empty rows too.
    """
    least = GRAPH_TOKENS if for_graphs else FILLER_LENGTH
    rows = Rows.join([batch.rows, _filler_rows(len(batch.rows.ids), least)])
    if for_graphs:
        rows = Rows(rows.ids, np.pad(rows.offsets, (0, -len(rows) % GRAPH_ROWS), "edge"))
    filler = -len(batch.targets) % _rounding_unit(len(batch.targets), least // 2)
    # Filler targets point at different tokens, because gradients for the same token are added one at a time.
    targets = np.concatenate([batch.targets, np.arange(filler)])
    labels = np.pad(batch.labels, (0, filler)).astype(np.float32 if batch.labels.dtype.kind == "f" else np.int64)
    weights = np.pad(np.full(len(batch.targets), weight, np.float32), (0, filler))
    arrays = (
        rows.ids.astype(np.int64),
        row_positions(rows.lengths),
        rows.offsets.astype(np.int32),
        targets,
        labels,
        weights,
    )
    return Packed(*map(torch.from_numpy, arrays))


def _filler_rows(tokens: int, least: int) -> Rows:
    """Return the filler as separate rows, so that no real token attends to it.

    The number of rows depends only on the rounded size, so that it adds no new shapes.
    """
    filler = -tokens % _rounding_unit(tokens, least)
    count = _rounding_unit(tokens + filler, least) // FILLER_LENGTH
    return Rows(np.zeros(filler, np.int32), np.minimum(filler, FILLER_LENGTH * np.arange(count + 1)))


def _rounding_unit(size: int, least: int) -> int:
    """Return the power of two to a multiple of which this size is rounded up."""
    return max(least, (1 << size.bit_length()) // 64)
