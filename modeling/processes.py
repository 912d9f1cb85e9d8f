"""The processes of one launch, and the few things that they do together."""

import atexit
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar

import torch
from accelerate import Accelerator
from accelerate.utils import broadcast_object_list, gather_object
from torch import Tensor

from prelingual.errors import InputError, RunError, first_line, require
from prelingual.runs import Json, Run

T = TypeVar("T")


class Processes:
    def __init__(self) -> None:
        launched = int(os.environ.get("WORLD_SIZE", "1"))
        advice = f"Start them with `accelerate launch --multi_gpu --num_processes {launched}`."
        try:
            # CUDA or the CPU. Without `cpu`, each process of a launch on CPUs would take itself for the only one.
            self.accelerator = Accelerator(cpu=not torch.cuda.is_available())
        except (ValueError, torch.distributed.DistError) as error:
            raise InputError(f"The processes did not form one group ({first_line(error)}). {advice}") from None
        self.count: int = self.accelerator.num_processes
        self.rank: int = self.accelerator.process_index
        self.device: torch.device = self.accelerator.device
        self.is_main = self.rank == 0
        if self.count > 1:  # a group's threads that outlive the interpreter can abort a run that has succeeded
            atexit.register(self.accelerator.state.destroy_process_group)
        require(
            self.count == launched,
            f"WORLD_SIZE says {launched} processes, but they formed a group of {self.count}. {advice}",
        )

    def on_main(self, function: Callable[[], T]) -> T:
        """Run it once. Every process waits for it, and gets its value or its error."""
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
        """`Run.claim` for the whole group: the main process holds the lock."""
        with ExitStack() as held:
            yield self.on_main(lambda: held.enter_context(run.claim(overwrite)))

    def sum(self, tensor: Tensor) -> Tensor:
        return self.accelerator.reduce(tensor, "sum")

    def any(self, *flags: bool) -> list[bool]:
        """For each flag, whether some process has it set."""
        if self.count == 1:
            return list(flags)
        return (self.sum(torch.tensor(flags, dtype=torch.float32, device=self.device)) > 0).tolist()

    def gather(self, items: list[T]) -> list[T]:
        """Every process's items, in order of rank."""
        return gather_object(items)
