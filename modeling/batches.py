"""One form of batch for every objective: rows, the places in them that are scored, and a label for each place."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from prelingual.datasets_scripts.rows import Rows, places

FILLER_LENGTH = 32


@dataclass(frozen=True, eq=False)
class Batch:
    rows: Rows
    """With their special tokens."""
    targets: np.ndarray
    """Rising indices into `rows.ids`: the masked tokens, or each row's `<s>`."""
    labels: np.ndarray
    """Integers are classes, and floats are values to regress on."""

    @classmethod
    def of_rows(cls, rows: Rows, labels: np.ndarray) -> Batch:
        return cls(rows, rows.offsets[:-1], labels)

    def __len__(self) -> int:
        return len(self.rows)

    def slice(self, start: int, stop: int) -> Batch:
        first, last = self.rows.offsets[start], self.rows.offsets[stop]
        low, high = np.searchsorted(self.targets, [first, last])
        return Batch(self.rows.slice(start, stop), self.targets[low:high] - first, self.labels[low:high])

    def share(self, rank: int, processes: int) -> Batch:
        return self.slice(len(self) * rank // processes, len(self) * (rank + 1) // processes)

    def split(self, rows: int) -> Iterator[Batch]:
        """The fewest even parts of at most this many rows."""
        parts = -(-len(self) // rows)
        return (self.share(part, parts) for part in range(parts))

    def by_length(self) -> Batch:
        order = np.argsort(self.rows.lengths, kind="stable")
        rows = self.rows.take(order)
        moved = Rows(np.arange(len(self.targets)), np.searchsorted(self.targets, self.rows.offsets)).take(order)
        shifts = np.repeat(rows.offsets[:-1] - self.rows.offsets[order], moved.lengths)
        return Batch(rows, self.targets[moved.ids] + shifts, self.labels[moved.ids])

    def group(self, tokens: int, padding: float) -> Iterator[Batch]:
        """Rows of rising length, in parts that hold at most so many tokens once padded, and so much padding."""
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
    """A batch as tensors, its rows end to end."""

    ids: Tensor
    positions: Tensor
    offsets: Tensor
    targets: Tensor
    labels: Tensor
    weights: Tensor
    """Each target's share of the global batch's loss."""

    def to(self, device: torch.device) -> Packed:
        if device.type != "cuda":
            return Packed(*(tensor.to(device) for tensor in self))
        return Packed(*(tensor.pin_memory().to(device, non_blocking=True) for tensor in self))


def pack(batch: Batch, weight: float = 1.0) -> Packed:
    """Filler that weighs nothing rounds the sizes up, by under 3% in a large batch.

    Every new shape costs a CUDA graph on a GPU, and on a CPU new bf16 kernels and a more fragmented heap.
    """
    rows = Rows.join([batch.rows, _filler_rows(len(batch.rows.ids))])
    spare = -len(batch.targets) % _grain(len(batch.targets), 16)
    # Filler targets are spread over the tokens, since many gradients for one token would have to queue.
    targets = np.concatenate([batch.targets, np.arange(spare)])
    labels = np.pad(batch.labels, (0, spare)).astype(np.float32 if batch.labels.dtype.kind == "f" else np.int64)
    weights = np.pad(np.full(len(batch.targets), weight, np.float32), (0, spare))
    arrays = rows.ids.astype(np.int64), places(rows.lengths), rows.offsets.astype(np.int32), targets, labels, weights
    return Packed(*map(torch.from_numpy, arrays))


def _filler_rows(tokens: int) -> Rows:
    """Rows of their own, so that no real token attends to them. Their number depends on the rounded size alone."""
    spare = -tokens % _grain(tokens, FILLER_LENGTH)
    count = _grain(tokens + spare, FILLER_LENGTH) // FILLER_LENGTH
    return Rows(np.zeros(spare, np.int32), np.minimum(spare, FILLER_LENGTH * np.arange(count + 1)))


def _grain(size: int, least: int) -> int:
    """The power of two that a size is rounded up to a multiple of."""
    return max(least, (1 << size.bit_length()) // 64)
