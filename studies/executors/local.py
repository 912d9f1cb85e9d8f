"""Running a study's jobs on this machine: one for each GPU, or sharing out the cores."""

import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing.connection import wait
from types import ModuleType
from typing import Any

import psutil
import torch

from prelingual.cli import main
from prelingual.console import duration, note
from prelingual.errors import Interrupted
from prelingual.runs import has_diverged
from prelingual.studies.planning.jobs import Job
from prelingual.training.engine.signals import stop_requests

PRELOADED = [
    "prelingual.training.pretrain",
    "prelingual.training.finetune",
    "prelingual.evaluation.analyses.probe",
    "numba",
    __name__,
]


def run_locally(every_job: list[Job], at_once: int | None) -> None:
    """Each job is a process of its own, so that one that fails or crashes stops no other."""
    gpus, cores = _visible_gpus(), torch.get_num_threads()
    # From the whole study, not from what is left of it: a rerun with other threads would round differently.
    memory = 2**30 + 100 * max(job.work.parameters for job in every_job if job.work)
    at_once = at_once or len(gpus) or max(1, min(cores, psutil.virtual_memory().total // memory))
    jobs = [job for job in every_job if not job.done]
    threads = max(1, cores // at_once)
    # A fork of a process that has done the imports starts at once, but CUDA does not survive one.
    context: Any = multiprocessing.get_context("spawn" if gpus else "forkserver")
    context.set_forkserver_preload(PRELOADED)
    note(f"{len(jobs)} runs, {min(at_once, len(jobs))} at a time. Their logs are in {jobs[0].log.parent}")

    waiting, free = list(jobs), list(range(at_once))
    unsettled = {job.folder for job in jobs}
    running: dict[Any, tuple[Any, Job, int, float]] = {}
    with stop_requests() as stop:
        while (waiting or running) and not stop.is_set():
            ready = (job for job in list(waiting) if unsettled.isdisjoint(need.folder for need in job.prerequisites))
            while free and (job := next(ready, None)):
                waiting.remove(job)
                slot = free.pop(0)
                process = context.Process(target=_work, args=(job, threads, gpus[slot % len(gpus)] if gpus else None))
                with _no_main_script():
                    process.start()
                running[process.sentinel] = process, job, slot, time.monotonic()
                if job.stage == "pretrain":
                    note(f"{job.title}: started")
            for sentinel in wait(list(running), timeout=0.5):
                process, job, slot, started = running.pop(sentinel)
                process.join()
                free.append(slot)
                unsettled.remove(job.folder)
                outcome = f"done in {duration(time.monotonic() - started)}" if job.done else "failed"
                outcome = "diverged" if has_diverged(job.folder) else outcome
                note(f"[{len(jobs) - len(unsettled)}/{len(jobs)}] {job.title}: {outcome}")
        for process, *_ in running.values():
            process.terminate()  # which saves a checkpoint
        for process, *_ in running.values():
            process.join()
        if stop.is_set():
            raise Interrupted("Stopped, with the runs in progress saved. The same command goes on from there.")


@contextmanager
def _no_main_script() -> Iterator[None]:
    """A new process would run the user's script again, and with it the call of `study`."""
    script, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
    try:
        yield
    finally:
        sys.modules["__main__"] = script


def _work(job: Job, threads: int, gpu: str | None) -> None:
    with job.log.open("a") as log:
        os.dup2(log.fileno(), sys.stdout.fileno())
        os.dup2(log.fileno(), sys.stderr.fileno())
    if gpu is not None:
        os.environ["CUDA_VISIBLE_DEVICES"] = gpu
    torch.set_num_threads(threads)
    threading.Thread(target=_stop_with_parent, daemon=True).start()
    main(job.announce())


def _stop_with_parent() -> None:
    """If the study is killed, save and free the folder for its next start."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)


def _visible_gpus() -> list[str]:
    count = torch.cuda.device_count()
    named = os.environ.get("CUDA_VISIBLE_DEVICES")
    return named.split(",")[:count] if named else [str(index) for index in range(count)]
