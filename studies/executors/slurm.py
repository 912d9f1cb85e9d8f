"""Run a study's jobs on Slurm through submitit, and read the `--site` file that holds a cluster's options.

Each stage is submitted as a job array that waits for the arrays of the earlier stages.
"""

import getpass
import os
import signal
import subprocess
import sys
import time
from contextlib import redirect_stdout, suppress
from itertools import batched, groupby
from pathlib import Path

import submitit
from submitit.core.utils import FailedJobError

from prelingual.console import note
from prelingual.digests import digest
from prelingual.errors import Interrupted, RunError, first_line, require_range
from prelingual.files import read_json, write_json
from prelingual.layouts import require_layout
from prelingual.runs import Json
from prelingual.studies.planning.jobs import Job
from prelingual.studies.spec.keys import KeyTypes, check_table, prefix_errors, read_toml

SLURM_FOLDER = "slurm"
MAX_ARRAY_SIZE = 1000  # Slurm's default limit
MAX_REQUEUES = 100
MAX_POLL_SECONDS = 60

TEXT_OPTIONS = ("account", "partition", "qos", "constraint", "exclude", "gres", "mem", "mem_per_cpu", "mem_per_gpu")
INTEGER_OPTIONS = ("time", "cpus_per_task", "gpus_per_node", "array_parallelism", "signal_delay_s")
SITE_OPTIONS: KeyTypes = frozendict(
    **dict.fromkeys(TEXT_OPTIONS, str),
    **dict.fromkeys(INTEGER_OPTIONS, int),
    setup=list[str],
    additional_parameters=dict,
)
"""The keys of a site file, named as in submitit. `additional_parameters` takes any other flag of sbatch."""
SITE_DEFAULTS = frozendict(time=240, signal_delay_s=120)
SITE_TABLES = ("pretrain", "finetune")


def run_on_slurm(jobs: list[Job], out: Path, site: dict[str, Json]) -> None:
    """Submit the jobs that are neither finished nor queued, and wait for all. `jobs` must be sorted by `Job.order`."""
    folder = out / SLURM_FOLDER
    folder.mkdir(exist_ok=True)
    job_name = f"prelingual-{digest(str(out.resolve()))[:8]}"
    queued = _queued_ids(job_name)
    # This file has the Slurm id of each job, so that a restarted study finds those that are still in the queue.
    ids_file = folder / "jobs.json"
    stored_ids = read_json(ids_file) if ids_file.exists() else {}
    require_layout(ids_file, stored_ids, {"*": str})
    ids = {key: slurm_id for key, slurm_id in stored_ids.items() if slurm_id in queued}
    if ids:
        note(f"{len(ids)} runs are already in Slurm's queue")
    earlier_arrays: set[str] = set()
    for (_, _, stage), group in groupby(jobs, lambda job: job.order):
        stage_jobs = list(group)
        options = {**site.get(stage, site["finetune"]), "job_name": job_name}
        new = [job for job in stage_jobs if _key(job) not in ids and not job.done]
        for array in batched(new, MAX_ARRAY_SIZE, strict=False):
            submitted = _submit_array(array, folder, options, earlier_arrays)
            ids |= dict(zip(map(_key, array), submitted, strict=True))
            write_json(ids_file, ids)
            note(f"Submitted {len(array)} runs of {stage} as job {_array_id(submitted[0])}")
        earlier_arrays |= {_array_id(ids[_key(job)]) for job in stage_jobs if _key(job) in ids}
    _wait(jobs, job_name, set(ids.values()))


def read_site(path: Path | None) -> dict[str, Json]:
    """Read the Slurm options for `pretrain` and for `finetune`. A command's table overrides the file's top level."""
    table = read_toml(path) if path else {}
    site = {}
    with prefix_errors(path):
        check_table(table, {**SITE_OPTIONS, **dict.fromkeys(SITE_TABLES, dict)})
        shared = {key: value for key, value in table.items() if key in SITE_OPTIONS}
        for command in SITE_TABLES:
            with prefix_errors(command):
                check_table(table.get(command, {}), SITE_OPTIONS)
                options = {**SITE_DEFAULTS, **shared, **table.get(command, {})}
                for key in INTEGER_OPTIONS:
                    require_range(key, options.get(key), 0 if key == "gpus_per_node" else 1)
                # The warning may come no earlier than halfway to the time limit, which is in minutes. One that came
                # as the job started would requeue it for ever.
                require_range("signal_delay_s", options["signal_delay_s"], 1, options["time"] * 30)
                site[command] = options
    return site


class SlurmTask:
    """The callable that submitit runs on a node. It runs a job's command in a child that it can tell to save."""

    def __init__(self, job: Job, gpus: int) -> None:
        self.job = job
        self.gpus = gpus
        self.pid = 0

    def __call__(self) -> None:
        launcher = []
        if self.gpus > 1:
            launcher = ["-m", "accelerate.commands.launch", "--multi_gpu"]
            launcher += [f"--num_processes={self.gpus}", "--main_process_port=0"]
        threads = max(1, int(os.environ.get("SLURM_CPUS_PER_TASK", "1")) // max(self.gpus, 1))
        # Everything from the Hub was downloaded before submitting, and a node with no network would wait in vain.
        environment = {**os.environ, "OMP_NUM_THREADS": str(threads), "HF_HUB_OFFLINE": "1"}
        with self.job.log.open("a") as log:
            with redirect_stdout(log):
                command = [sys.executable, *launcher, "-m", "prelingual", *self.job.begin()]
            child = subprocess.Popen(command, stdout=log, stderr=log, env=environment, preexec_fn=_ignore_warning)
        self.pid = child.pid
        # `child.wait` would hold a lock, and `checkpoint` interrupts this call to wait for the same child.
        _, status = os.waitpid(self.pid, 0)
        if status:
            raise RunError(f"{self.job.title} failed: see {self.job.log}")

    def checkpoint(self) -> submitit.helpers.DelayedSubmission:
        """Tell the child to save and stop. submitit calls this near the time limit, and then requeues the job."""
        if self.pid:
            with suppress(ProcessLookupError, ChildProcessError):
                os.kill(self.pid, signal.SIGTERM)
                os.waitpid(self.pid, 0)
        return submitit.helpers.DelayedSubmission(SlurmTask(self.job, self.gpus))


def _ignore_warning() -> None:
    """Ignore Slurm's warning of the time limit. It is meant for submitit, but every process of the job gets it."""
    signal.signal(signal.SIGUSR2, signal.SIG_IGN)


def _submit_array(jobs: tuple[Job, ...], folder: Path, options: Json, after: set[str]) -> list[str]:
    """Submit jobs as one array that starts once the arrays in `after` have ended. Returns the jobs' Slurm ids."""
    executor = submitit.SlurmExecutor(folder, max_num_timeout=MAX_REQUEUES)
    # With afterok, one failure would hold back a whole array. Instead, a job whose own input failed says so and exits.
    dependency = {"dependency": f"afterany:{':'.join(sorted(after))}"} if after else {}
    executor.update_parameters(**options, **dependency, stderr_to_stdout=True)
    # The study may itself run inside a Slurm job, whose variables must not reach the new ones. Only those that select
    # the cluster are kept.
    cluster = {name: value for name, value in os.environ.items() if name.startswith(("SLURM_CONF", "SLURM_CLUSTERS"))}
    try:
        with submitit.helpers.clean_env():
            os.environ.update(cluster)
            submitted = executor.submit_array([SlurmTask(job, options.get("gpus_per_node", 0)) for job in jobs])
    except FailedJobError as error:
        raise RunError(f"Slurm refused the {jobs[0].stage} runs: {first_line(error)}") from None
    return [job.job_id for job in submitted]


def _wait(jobs: list[Job], job_name: str, ids: set[str]) -> None:
    """Poll the queue until these ids have left it, and print the progress whenever it changes."""
    note(f"Waiting. Ctrl-C leaves the runs queued, and `scancel --name {job_name}` cancels them.")
    pause = 1.0
    last_progress = None
    try:
        while ids:
            time.sleep(pause)
            pause = min(pause * 1.05, MAX_POLL_SECONDS)
            with suppress(RunError):  # a busy Slurm controller times out now and then
                ids &= _queued_ids(job_name)
            progress = f"[{sum(job.done for job in jobs)}/{len(jobs)}] done, {len(ids)} in the queue"
            if progress != last_progress:
                note(progress)
                last_progress = progress
    except KeyboardInterrupt:
        raise Interrupted(
            "The runs continue in Slurm. Run the same command to wait for them and write the report."
        ) from None


def _queued_ids(job_name: str) -> set[str]:
    """Ask squeue for the ids of the user's jobs with this name.

    submitit would ask sacct, which needs job accounting, and not every cluster has that.
    """
    command = ["squeue", "--noheader", "--array", "--format=%i", f"--name={job_name}", f"--user={getpass.getuser()}"]
    squeue = subprocess.run(command, capture_output=True, text=True, check=False)
    if squeue.returncode:
        raise RunError(f"squeue failed: {squeue.stderr.strip()}")
    return set(squeue.stdout.split())


def _array_id(slurm_id: str) -> str:
    """Return the array's part of an id such as "1234_5"."""
    return slurm_id.partition("_")[0]


def _key(job: Job) -> str:
    """Return the key of a job in `jobs.json`."""
    return f"{job.stage}/{job.folder.name}"
