"""`--dry-run`: the runs of a study, with rough costs."""

from typing import NamedTuple

from prelingual.console import duration, print_table
from prelingual.studies.grid import Grid
from prelingual.studies.jobs import Job

# Rounded from the benchmarks and the built-in studies: see docs/speed.md.
CORE_FLOPS, H100_FLOPS = 60e9, 300e12
H100_SHORTEST_STEP, START = 0.004, 5


class Cost(NamedTuple):
    core: float
    h100: float
    disk: float

    def cells(self) -> list[str]:
        return [duration(self.core), duration(self.h100), f"{self.disk / 1e6:,.0f} MB"]


def print_plan(grid: Grid) -> None:
    jobs = grid.jobs
    rows = [[job.title, "done" if job.done else "to run", *_cost(job).cells()] for job in jobs]
    left = [_cost(job) for job in jobs if not job.done]
    total = Cost(*map(sum, zip(Cost(0, 0, 0), *left, strict=True)))
    rows.append([f"{len(jobs)} runs", f"{len(left)} to run", *total.cells()])
    print_table(["Run", "State", "One CPU core", "One H100", "Disk"], rows)
    print("Rough estimates, for one run after another. A run in progress also holds checkpoints of 6 times its size.")


def _cost(job: Job) -> Cost:
    if job.work is None:
        return Cost(START, START, 0)
    architecture, vocab_size, steps, tokens_per_step = job.work
    width = architecture["hidden_size"]
    body = architecture["num_hidden_layers"] * width * (4 * width + 2 * architecture["intermediate_size"])
    head = 0.15 * width * vocab_size if job.stage == "pretrain" else 0
    flops = 6 * (body + head) * tokens_per_step
    h100 = max(flops / H100_FLOPS, H100_SHORTEST_STEP)
    return Cost(START + steps * flops / CORE_FLOPS, START + steps * h100, 4 * (body + width * vocab_size))
