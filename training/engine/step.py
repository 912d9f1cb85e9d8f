"""One optimiser step on a global batch, which may be split over processes and micro-batches."""

import gc
import warnings
from collections.abc import Callable, Sequence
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
from prelingual.training.recipes.presets import Hyperparameters


class TrainingStep:
    """Owns the optimiser. Calling it computes a batch's gradient, clips it, and updates the weights."""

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
        groups = [
            {"params": [each for each in self.parameters if each.ndim > 1], "weight_decay": training.weight_decay},
            {"params": [each for each in self.parameters if each.ndim <= 1], "weight_decay": 0.0},
        ]
        self.optimizer = torch.optim.AdamW(groups, training.lr, training.betas, training.epsilon, fused=True)
        self.graphs = GraphedBackward(self._loss, self.parameters) if runtime.flash else None

    def __call__(self, batch: Batch, step: int) -> Tensor:
        """Take one step and return its loss. The loss stays on the device, since reading it would stall the GPU."""
        loss = self.backward(batch, step)
        torch.nn.utils.clip_grad_norm_(self.parameters, self.training.clip)
        for group in self.optimizer.param_groups:
            group["lr"] = self.training.lr_at(step)
        self.optimizer.step()
        return loss

    def backward(self, batch: Batch, step: int) -> Tensor:
        """Return the mean loss over all targets of the batch, and leave its gradient in the parameters' `.grad`."""
        while (loss := self._try_backward(batch, step)) is None:
            self._reduce_memory(len(batch))
        return loss if self.processes.count == 1 else self._sum_over_processes(loss)

    def _try_backward(self, batch: Batch, step: int) -> Tensor | None:
        """Backpropagate this process's part of the batch. Return its part of the loss, or None if memory ran out."""
        self.optimizer.zero_grad(set_to_none=self.graphs is None)
        self._seed_dropout(step)
        device = self.processes.device
        weight = 1 / len(batch.targets)
        total = torch.zeros((), device=device)
        try:
            for part in self.runtime.split(batch.share(self.processes.rank, self.processes.count), self.micro_batch):
                packed = pack(part, weight).to(device)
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
            self.graphs = GraphedBackward(self._loss, self.parameters)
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


class GraphedBackward:
    """Adds the gradient of `loss` to the parameters' `.grad` by replaying a CUDA graph, one for each batch shape."""

    def __init__(self, loss: Callable[[Packed], Tensor], parameters: Sequence[Tensor]) -> None:
        self.loss, self.parameters = loss, parameters
        self.sums = [torch.zeros_like(parameter) for parameter in parameters]
        for parameter, total in zip(parameters, self.sums, strict=True):
            parameter.grad = total
        self.graphs: dict[tuple[torch.Size, ...], tuple[torch.cuda.CUDAGraph, Packed, Tensor]] = {}
        # The graphs can share their memory: they run one at a time, and leave nothing in it but the loss.
        self.pool = torch.cuda.graph_pool_handle()
        self.stream = torch.cuda.Stream()

    def __call__(self, packed: Packed) -> Tensor:
        shapes = tuple(tensor.shape for tensor in packed)
        if shapes not in self.graphs:
            self.graphs[shapes] = self._capture(packed)
        graph, inputs, loss = self.graphs[shapes]
        for static, current in zip(inputs, packed, strict=True):
            static.copy_(current)
        graph.replay()
        return loss.clone()

    def _capture(self, packed: Packed) -> tuple[torch.cuda.CUDAGraph, Packed, Tensor]:
        inputs, graph = Packed(*(tensor.clone() for tensor in packed)), torch.cuda.CUDAGraph()
        with torch.random.fork_rng([packed.ids.device]):  # a step's dropout must not depend on whether it captured
            self.stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self.stream):  # compiling and loading kernels cannot happen inside a capture
                torch.autograd.grad(self.loss(inputs), self.parameters)
            with torch.cuda.graph(graph, self.pool, self.stream, capture_error_mode="thread_local"):
                loss = self.loss(inputs)
                torch._foreach_add_(self.sums, torch.autograd.grad(loss, self.parameters))
        return graph, inputs, loss.detach()
