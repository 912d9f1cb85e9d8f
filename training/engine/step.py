"""One optimiser step on a global batch, however many processes and micro-batches it is split into."""

import gc
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from prelingual.console import note
from prelingual.errors import RunError
from prelingual.modeling.batches import Batch, Packed, pack
from prelingual.modeling.introspection import recomputes
from prelingual.modeling.processes import Processes
from prelingual.modeling.runtime import Runtime
from prelingual.modeling.stock_path import StockPath
from prelingual.seeds import stream
from prelingual.training.recipes.presets import Hyperparameters


class TrainingStep:
    def __init__(self, model: Any, training: Hyperparameters, processes: Processes, runtime: Runtime) -> None:
        self.model, self.training, self.processes = model.train(), training, processes
        self.runtime, self.forward, self.micro_batch = runtime, runtime.wrap(model), runtime.micro_batch
        if runtime.checkpointing:
            self._recompute()
        self.parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
        groups = [
            {"params": [each for each in self.parameters if each.ndim > 1], "weight_decay": training.weight_decay},
            {"params": [each for each in self.parameters if each.ndim <= 1], "weight_decay": 0.0},
        ]
        self.optimizer = torch.optim.AdamW(groups, training.lr, training.betas, training.epsilon, fused=True)
        self.graphs = GraphedBackward(self._loss, self.parameters) if runtime.flash else None

    def __call__(self, batch: Batch, step: int) -> Tensor:
        """Returns the loss, still on the device: reading it would stall the GPU."""
        loss = self.backward(batch, step)
        torch.nn.utils.clip_grad_norm_(self.parameters, self.training.clip)
        for group in self.optimizer.param_groups:
            group["lr"] = self.training.lr_at(step)
        self.optimizer.step()
        return loss

    def backward(self, batch: Batch, step: int) -> Tensor:
        """Leave in `.grad` the gradient of the mean loss over the whole batch's targets."""
        while (loss := self._try_share(batch, step)) is None:
            self._shrink(len(batch))
        return loss if self.processes.count == 1 else self._sum_over_processes(loss)

    def _try_share(self, batch: Batch, step: int) -> Tensor | None:
        """This process's part of the loss, or None if memory ran out."""
        self.optimizer.zero_grad(set_to_none=self.graphs is None)
        self._seed_dropout(step)
        device, weight = self.processes.device, 1 / len(batch.targets)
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
        """Anew for each step and process, so that a checkpoint needs no generator's state."""
        seed = int(stream(self.training.seed, "dropout", step, self.processes.rank).integers(2**63))
        torch.default_generator.manual_seed(seed)
        if self.processes.device.type == "cuda":
            torch.cuda.manual_seed(seed)

    def _recompute(self) -> None:
        with warnings.catch_warnings(action="ignore", category=FutureWarning):  # older versions lack its new name
            self.model.gradient_checkpointing_enable({"use_reentrant": False})  # which needs no gradient at the input

    def _shrink(self, batch_size: int) -> None:
        rows = min(self.micro_batch, -(-batch_size // self.processes.count))
        if (
            rows == 1
            and isinstance(self.forward, StockPath)
            and self.model.supports_gradient_checkpointing
            and not recomputes(self.model)
        ):
            note("Out of memory: going on with gradient checkpointing.")
            self._recompute()
            return
        if rows == 1:
            raise RunError("The device's memory does not hold the model and one row.")
        self.micro_batch = -(-rows // 2)
        note(f"Out of memory: going on with micro-batches of {self.micro_batch} rows, which add up to the same batch.")
        if self.graphs:
            self.graphs = GraphedBackward(self._loss, self.parameters)
            gc.collect()
            torch.cuda.empty_cache()

    def _sum_over_processes(self, loss: Tensor) -> Tensor:
        """One exchange after the last micro-batch, in place of DDP's many during it.

        So a process may have no rows, or retry with smaller parts, while the others need not know.
        """
        for parameter in self.parameters:
            if parameter.grad is None:
                parameter.grad = torch.zeros_like(parameter)
        flat = [*(parameter.grad.view(-1) for parameter in self.parameters), loss.view(1)]
        torch._foreach_copy_(flat, self.processes.sum(torch.cat(flat)).split([len(part) for part in flat]))
        return loss


class GraphedBackward:
    """Adds the gradient of `loss` to the parameters' `.grad`, replaying one graph for each shape of batch."""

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
        for fixed, fresh in zip(inputs, packed, strict=True):
            fixed.copy_(fresh)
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
