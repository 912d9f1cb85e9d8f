"""The table that `study --dry-run` prints: each run, with rough estimates of its time and disk space."""

from typing import NamedTuple

from prelingual.console import duration, print_table
from prelingual.studies.planning.jobs import Job
from prelingual.studies.planning.plan import Plan

# These five are rounded from the benchmarks and the built-in studies: see docs/speed.md.
CORE_FLOPS = 60e9
CORE_SECONDS_PER_ACTIVATION = 1.3e-7
"""The time outside the matrix products, for each token, layer and unit of width. It is most of a small model's step."""
GPU_FLOPS = 250e12
MIN_GPU_STEP_SECONDS = 0.004
STARTUP_SECONDS = 5


class Cost(NamedTuple):
    core_seconds: float
    gpu_seconds: float
    disk_bytes: float

    def formatted(self) -> list[str]:
        return [duration(self.core_seconds), duration(self.gpu_seconds), f"{self.disk_bytes / 1e6:,.0f} MB"]


def print_plan(plan: Plan) -> None:
    """Print a row for each run, and a last row with the total cost of those that have not finished."""
    rows = [[job.title, "done" if job.done else "to run", *_estimate(job).formatted()] for job in plan.jobs]
    remaining = [_estimate(job) for job in plan.jobs if not job.done]
    total = Cost(
        sum(cost.core_seconds for cost in remaining),
        sum(cost.gpu_seconds for cost in remaining),
        sum(cost.disk_bytes for cost in remaining),
    )
    rows.append([f"{len(plan.jobs)} runs", f"{len(remaining)} to run", *total.formatted()])
    print_table(["Run", "State", "One CPU core", "One Hopper GPU", "Disk"], rows)
    print("Rough estimates, for one run after another. A run in progress also holds checkpoints of 6 times its size.")


def _estimate(job: Job) -> Cost:
    work = job.work
    if work is None:
        return Cost(STARTUP_SECONDS, STARTUP_SECONDS, 0)
    # Training takes 6 FLOPs per parameter and token. The embeddings count only as the output layer, at the targets.
    active_parameters = work.parameters - (1 - work.target_share) * work.embedding_parameters
    step_flops = 6 * active_parameters * work.tokens_per_step
    activations = work.architecture["num_hidden_layers"] * work.architecture["hidden_size"] * work.tokens_per_step
    core_step_seconds = step_flops / CORE_FLOPS + activations * CORE_SECONDS_PER_ACTIVATION
    saves_a_model = job.stage not in ("evaluate", "probe", "analyze")
    return Cost(
        core_seconds=STARTUP_SECONDS + work.steps * core_step_seconds,
        gpu_seconds=STARTUP_SECONDS + work.steps * max(step_flops / GPU_FLOPS, MIN_GPU_STEP_SECONDS),
        disk_bytes=4 * work.parameters if saves_a_model else 0,
    )
