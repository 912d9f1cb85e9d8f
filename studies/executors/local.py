"""Run a study's jobs on this machine: several at a time, sharing its CPU cores and, if they are small, its GPUs."""

import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from types import ModuleType
from typing import Any, NamedTuple

import psutil
import torch

from prelingual.cli import main
from prelingual.console import duration, note
from prelingual.errors import Interrupted
from prelingual.modeling.gpus import has_gpu
from prelingual.runs import has_diverged
from prelingual.signals import stop_requests
from prelingual.studies.planning.jobs import Job, Work

PRELOADED = [
    "prelingual.training.pretrain",
    "prelingual.training.finetune",
    "prelingual.evaluation.analyses.probe",
    "prelingual.evaluation.analyses.analyze",
    "numba",
    __name__,
]
"""The modules that the fork server imports once, so that no job has to."""
BYTES_PER_PROCESS = 2**30
BYTES_PER_PARAMETER = 100
SMALL_STEP = 2e10
"""A step of at most this many parameters times tokens leaves a GPU mostly idle."""
SMALL_JOBS_PER_GPU = 8


class RunningJob(NamedTuple):
    job: Job
    process: BaseProcess
    slot: int
    """Its number among the jobs that run at once, which decides its GPU."""
    start_time: float


def run_locally(all_jobs: list[Job], at_once: int | None) -> None:
    """Run each unfinished job once its prerequisites have ended, with up to `at_once` running at a time.

    Each job has a process of its own, so one that fails or crashes does not stop the others.
    """
    gpus = _visible_gpus()
    cores = torch.get_num_threads()
    # Finished jobs count too. Otherwise a restarted study could use another number of threads, and round differently.
    at_once = at_once or _jobs_at_once([job.work for job in all_jobs if job.work], cores, len(gpus))
    threads = max(1, cores // at_once)
    jobs = [job for job in all_jobs if not job.done]
    # Forking a process that has done the imports is much faster than spawning. CUDA does not survive a fork, so this
    # variable keeps the imports from starting it when they look for a GPU.
    os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"
    can_fork = "forkserver" in multiprocessing.get_all_start_methods()
    context: Any = multiprocessing.get_context("forkserver" if can_fork else "spawn")
    context.set_forkserver_preload(PRELOADED)
    note(f"{len(jobs)} runs, {min(at_once, len(jobs))} at a time. Their logs are in {jobs[0].log.parent}")

    waiting = list(jobs)
    free_slots = list(range(at_once))
    not_ended = {job.folder for job in jobs}
    running: dict[Any, RunningJob] = {}  # by the sentinel of the process
    with stop_requests() as stop:
        while (waiting or running) and not stop.is_set():
            ready = (job for job in list(waiting) if not_ended.isdisjoint(need.folder for need in job.prerequisites))
            while free_slots and (job := next(ready, None)):
                waiting.remove(job)
                slot = free_slots.pop(0)
                gpu = gpus[slot % len(gpus)] if gpus else None
                process = context.Process(target=_run_job, args=(job, threads, gpu))
                with _hide_main_script():
                    process.start()
                running[process.sentinel] = RunningJob(job, process, slot, time.monotonic())
                if job.stage == "pretrain":
                    note(f"{job.title}: started")
            for sentinel in wait(list(running), timeout=0.5):
                ended = running.pop(sentinel)
                ended.process.join()
                free_slots.append(ended.slot)
                not_ended.remove(ended.job.folder)
                note(f"[{len(jobs) - len(not_ended)}/{len(jobs)}] {ended.job.title}: {_outcome(ended)}")
        for each in running.values():
            each.process.terminate()  # a job saves a checkpoint when it gets SIGTERM
        for each in running.values():
            each.process.join()
        if stop.is_set():
            raise Interrupted("Stopped, with the runs in progress saved. Run the same command to resume.")


def _jobs_at_once(works: list[Work], cores: int, gpus: int) -> int:
    """Return how many jobs to run together: one for each core, as far as the memory and the GPUs allow."""
    parameters = max(work.parameters for work in works)
    fit = min(cores, psutil.virtual_memory().total // (BYTES_PER_PROCESS + BYTES_PER_PARAMETER * parameters))
    if not gpus:
        return max(1, fit)
    are_small = all(work.parameters * work.tokens_per_step <= SMALL_STEP for work in works if work.steps > 1)
    return max(gpus, min(fit, gpus * SMALL_JOBS_PER_GPU)) if are_small else gpus


def _outcome(ended: RunningJob) -> str:
    if has_diverged(ended.job.folder):
        return "diverged"
    return f"done in {duration(time.monotonic() - ended.start_time)}" if ended.job.done else "failed"


@contextmanager
def _hide_main_script() -> Iterator[None]:
    """Hide `__main__`, or a new process would import the user's script and so call `study` again."""
    script = sys.modules["__main__"]
    sys.modules["__main__"] = ModuleType("__main__")
    try:
        yield
    finally:
        sys.modules["__main__"] = script


def _run_job(job: Job, threads: int, gpu: str | None) -> None:
    """Run a job's command in this child process, with its output going to the job's log."""
    with job.log.open("a") as log:
        os.dup2(log.fileno(), sys.stdout.fileno())
        os.dup2(log.fileno(), sys.stderr.fileno())
    if gpu is not None:
        os.environ["CUDA_VISIBLE_DEVICES"] = gpu
    torch.set_num_threads(threads)
    threading.Thread(target=_stop_with_parent, daemon=True).start()
    main(job.begin())


def _stop_with_parent() -> None:
    """Stop this job if the study's process is killed, so that it saves a checkpoint and unlocks its folder."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)


def _visible_gpus() -> list[str]:
    """List the GPUs that this process may use, as values for `CUDA_VISIBLE_DEVICES`."""
    count = torch.cuda.device_count() if has_gpu() else 0
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return visible.split(",")[:count] if visible else [str(index) for index in range(count)]
