"""The processes of one `accelerate launch`, and the few collective operations that they need."""

import atexit
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from accelerate import Accelerator
from accelerate.utils import broadcast_object_list, gather_object
from torch import Tensor

from prelingual.errors import InputError, RunError, first_line, require
from prelingual.modeling.gpus import has_gpu
from prelingual.runs import Json, Run


class Processes:
    """This process's view of its group: the rank, the device, and the number of processes, which may be one."""

    def __init__(self) -> None:
        launched = int(os.environ.get("WORLD_SIZE", "1"))
        advice = f"Start them with `accelerate launch --multi_gpu --num_processes {launched}`."
        try:
            # Use CUDA or else the CPU. Without `cpu=True`, processes launched on CPUs would not form a group.
            self.accelerator = Accelerator(cpu=not has_gpu())
        except (ValueError, torch.distributed.DistError) as error:
            raise InputError(f"The processes did not form one group ({first_line(error)}). {advice}") from None
        self.count: int = self.accelerator.num_processes
        self.rank: int = self.accelerator.process_index
        self.device: torch.device = self.accelerator.device
        self.is_main = self.rank == 0
        if self.count > 1:  # if the group's threads outlive the interpreter, they can abort a successful run
            atexit.register(self.accelerator.state.destroy_process_group)
        require(
            self.count == launched,
            f"WORLD_SIZE says {launched} processes, but they formed a group of {self.count}. {advice}",
        )

    def on_main[T](self, function: Callable[[], T]) -> T:
        """Call the function on the main process only. Every process waits, and gets its value or its error."""
        if self.count == 1:
            return function()
        outcome: list[Any] = [None, None]
        if self.is_main:
            try:
                outcome[0] = function()
            except (InputError, RunError, OSError) as error:
                outcome[1] = error
        value, failure = broadcast_object_list(outcome)
        if failure:
            raise failure
        return value

    @contextmanager
    def claim(self, run: Run, overwrite: bool) -> Iterator[Json | None]:
        """Call `Run.claim` for the whole group. The main process holds the lock."""
        with ExitStack() as stack:
            yield self.on_main(lambda: stack.enter_context(run.claim(overwrite)))

    def sum(self, tensor: Tensor) -> Tensor:
        return self.accelerator.reduce(tensor, "sum")

    def any(self, *flags: bool) -> list[bool]:
        """Return, for each flag, whether it is set in any process."""
        if self.count == 1:
            return list(flags)
        return (self.sum(torch.tensor(flags, dtype=torch.float32, device=self.device)) > 0).tolist()

    def gather[T](self, items: list[T]) -> list[T]:
        """Concatenate the lists of all processes, in order of rank."""
        return gather_object(items)
