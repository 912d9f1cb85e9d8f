"""`--dry-run`: the runs of a study, with rough costs."""

from typing import NamedTuple

from prelingual.console import duration, print_table
from prelingual.studies.planning.jobs import Job
from prelingual.studies.planning.plan import Plan

# Rounded from the benchmarks and the built-in studies: see docs/speed.md.
CORE_FLOPS, GPU_FLOPS = 60e9, 250e12
GPU_SHORTEST_STEP, START = 0.004, 5


class Cost(NamedTuple):
    core: float
    gpu: float
    disk: float

    def cells(self) -> list[str]:
        return [duration(self.core), duration(self.gpu), f"{self.disk / 1e6:,.0f} MB"]


def print_plan(grid: Plan) -> None:
    jobs = grid.jobs
    rows = [[job.title, "done" if job.done else "to run", *_cost(job).cells()] for job in jobs]
    left = [_cost(job) for job in jobs if not job.done]
    total = Cost(*map(sum, zip(Cost(0, 0, 0), *left, strict=True)))
    rows.append([f"{len(jobs)} runs", f"{len(left)} to run", *total.cells()])
    print_table(["Run", "State", "One CPU core", "One Hopper GPU", "Disk"], rows)
    print("Rough estimates, for one run after another. A run in progress also holds checkpoints of 6 times its size.")


def _cost(job: Job) -> Cost:
    if (work := job.work) is None:
        return Cost(START, START, 0)
    flops = 6 * (work.parameters - (1 - work.scored) * work.embeddings) * work.tokens_per_step
    saves = job.stage not in ("evaluate", "probe")
    on_a_gpu = max(flops / GPU_FLOPS, GPU_SHORTEST_STEP)
    return Cost(START + work.steps * flops / CORE_FLOPS, START + work.steps * on_a_gpu, 4 * work.parameters * saves)
