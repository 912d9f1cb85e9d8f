"""Replay the parts of a training step as CUDA graphs. Otherwise a small model mostly waits for kernels to launch."""

import warnings
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from prelingual.modeling.batches import Packed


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


class GraphedUpdate:
    """Replays `update`, which must keep all its inputs and state in the same tensors on the device."""

    def __init__(self, update: Callable[[], None]) -> None:
        self.update = update
        self.graph: torch.cuda.CUDAGraph | None = None

    def __call__(self) -> None:
        if self.graph:
            self.graph.replay()
            return
        # The first call creates the optimisers' state. The capture then records the kernels without running them.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*capturable=True")
            self.update()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, capture_error_mode="thread_local"):
            self.update()
        self.graph = graph
