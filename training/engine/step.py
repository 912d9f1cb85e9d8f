"""One optimiser step on a global batch, which may be split over processes and micro-batches."""

import gc
import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from prelingual.console import note
from prelingual.errors import RunError
from prelingual.modeling.batches import Batch, Packed, pack
from prelingual.modeling.introspection import uses_gradient_checkpointing
from prelingual.modeling.processes import Processes
from prelingual.modeling.runtime import Runtime
from prelingual.modeling.stock_path import StockPath
from prelingual.seeds import stream
from prelingual.training.engine.cuda_graphs import GraphedBackward, GraphedUpdate
from prelingual.training.engine.muon import Muon, layer_matrices
from prelingual.training.recipes.presets import Hyperparameters


class TrainingStep:
    """Owns the optimisers. Calling it computes a batch's gradient, clips it, and updates the weights."""

    def __init__(self, model: Any, training: Hyperparameters, processes: Processes, runtime: Runtime) -> None:
        self.model = model.train()
        self.training = training
        self.processes = processes
        self.runtime = runtime
        self.forward = runtime.wrap(model)
        self.micro_batch = runtime.micro_batch
        if runtime.checkpointing:
            self._enable_gradient_checkpointing()
        self.parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
        self.optimizers = new_optimizers(model, training, runtime)
        self.graphs: GraphedBackward | None = None
        self.update: Callable[[], None] = self._update
        self.lr: float | Tensor = 0.0
        if runtime.flash:
            self.lr = torch.zeros((), device=processes.device)  # a graph can only read a value that is on the device
            self._start_graphs()

    def __call__(self, batch: Batch, step: int) -> Tensor:
        """Take one step and return its loss. The loss stays on the device, since reading it would stall the GPU."""
        loss = self.backward(batch, step)
        lr = self.training.lr_at(step)
        self.lr = self.lr.fill_(lr) if isinstance(self.lr, Tensor) else lr
        self.update()
        return loss

    def backward(self, batch: Batch, step: int) -> Tensor:
        """Return the mean loss over all targets of the batch, and leave its gradient in the parameters' `.grad`."""
        while (loss := self._try_backward(batch, step)) is None:
            self._reduce_memory(min(len(batch), self.training.batch_size))
        return loss if self.processes.count == 1 else self._sum_over_processes(loss)

    def _update(self) -> None:
        torch.nn.utils.clip_grad_norm_(self.parameters, self.training.clip)
        for optimizer in self.optimizers:
            for group in optimizer.param_groups:
                group["lr"] = self.lr
            optimizer.step()

    def _start_graphs(self) -> None:
        self.graphs = GraphedBackward(self._loss, self.parameters)
        self.update = GraphedUpdate(self._update)

    def _try_backward(self, batch: Batch, step: int) -> Tensor | None:
        """Backpropagate this process's part of the batch. Return its part of the loss, or None if memory ran out."""
        for optimizer in self.optimizers:
            optimizer.zero_grad(set_to_none=self.graphs is None)
        self._seed_dropout(step)
        device = self.processes.device
        weight = 1 / len(batch.targets)
        total = torch.zeros((), device=device)
        # While rows are growing, a batch has more rows for the same number of tokens, and so has a micro-batch.
        micro_batch = max(self.micro_batch, self.micro_batch * len(batch) // self.training.batch_size)
        try:
            for part in self.runtime.split(batch.share(self.processes.rank, self.processes.count), micro_batch):
                packed = pack(part, weight, for_graphs=self.runtime.flash).to(device)
                total += self.graphs(packed) if self.graphs else self._backward(packed)
        except torch.OutOfMemoryError:
            return None
        return total

    def _loss(self, packed: Packed) -> Tensor:
        return (self.forward.losses(packed) * packed.weights).sum()

    def _backward(self, packed: Packed) -> Tensor:
        loss = self._loss(packed)
        loss.backward()
        return loss.detach()

    def _seed_dropout(self, step: int) -> None:
        """Seed dropout from the step and the process, so that checkpoints need not store a generator's state."""
        seed = int(stream(self.training.seed, "dropout", step, self.processes.rank).integers(2**63))
        torch.default_generator.manual_seed(seed)
        if self.processes.device.type == "cuda":
            torch.cuda.manual_seed(seed)

    def _enable_gradient_checkpointing(self) -> None:
        # The warning is about a new name for this method, which older versions of transformers do not have.
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            # The non-reentrant form also works when the input needs no gradient, as with frozen embeddings.
            self.model.gradient_checkpointing_enable({"use_reentrant": False})

    def _reduce_memory(self, batch_size: int) -> None:
        """After running out of memory, halve the micro-batch. If it is one row already, try gradient checkpointing."""
        rows = min(self.micro_batch, -(-batch_size // self.processes.count))
        if (
            rows == 1
            and isinstance(self.forward, StockPath)
            and self.model.supports_gradient_checkpointing
            and not uses_gradient_checkpointing(self.model)
        ):
            note("Out of memory: continuing with gradient checkpointing.")
            self._enable_gradient_checkpointing()
            return
        if rows == 1:
            raise RunError("Out of memory: the device cannot hold the model and a single row.")
        self.micro_batch = -(-rows // 2)
        note(f"Out of memory: continuing with micro-batches of {self.micro_batch} rows. The batch size stays the same.")
        if self.graphs:
            self._start_graphs()
            gc.collect()
            torch.cuda.empty_cache()

    def _sum_over_processes(self, loss: Tensor) -> Tensor:
        """Sum the gradients and the loss over all processes, in one all-reduce after the last micro-batch.

        Unlike with DDP, which communicates during the backward pass, a process may have no rows or retry with smaller
        micro-batches without the others knowing.
        """
        for parameter in self.parameters:
            if parameter.grad is None:
                parameter.grad = torch.zeros_like(parameter)
        flat = [*(parameter.grad.view(-1) for parameter in self.parameters), loss.view(1)]
        torch._foreach_copy_(flat, self.processes.sum(torch.cat(flat)).split([len(part) for part in flat]))
        return loss


def new_optimizers(model: Any, training: Hyperparameters, runtime: Runtime) -> list[torch.optim.Optimizer]:
    """Return AdamW and, for `--optimizer muon`, also Muon, which then takes the layers' matrices from it."""
    matrices = layer_matrices(model) if training.optimizer == "muon" else []
    taken = set(matrices)
    others = [each for each in model.parameters() if each.requires_grad and each not in taken]
    groups = [
        {"params": [each for each in others if each.ndim > 1], "weight_decay": training.weight_decay},
        {"params": [each for each in others if each.ndim <= 1], "weight_decay": 0.0},
    ]
    adamw = torch.optim.AdamW(
        groups, training.lr, training.betas, training.epsilon, fused=True, capturable=runtime.flash
    )
    dtype = torch.bfloat16 if runtime.precision == "bf16" else torch.float32
    return [adamw, Muon(matrices, training.lr, training.weight_decay, dtype)] if matrices else [adamw]
