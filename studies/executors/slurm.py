"""Running a study's jobs on Slurm, through submitit: an array for each stage, each waiting for those before it."""

import getpass
import os
import signal
import subprocess
import sys
import time
from contextlib import redirect_stdout, suppress
from itertools import groupby
from pathlib import Path

import submitit
from submitit.core.utils import FailedJobError

from prelingual.console import note
from prelingual.digests import digest
from prelingual.errors import Interrupted, RunError, first_line, require_range
from prelingual.files import read_json, write_json
from prelingual.runs import Json
from prelingual.studies.planning.jobs import Job
from prelingual.studies.spec.keys import check_table, read_toml, within

SLURM = "slurm"
MAX_ARRAY = 1000  # Slurm's default limit
MAX_REQUEUES = 100
LONGEST_POLL = 60


def run_on_slurm(jobs: list[Job], out: Path, site: dict[str, Json]) -> None:
    """Submit what is not queued already, and wait for it all. The jobs come in order of turn."""
    folder = out / SLURM
    folder.mkdir(exist_ok=True)
    name, ledger = f"prelingual-{digest(str(out.resolve()))[:8]}", folder / "jobs.json"
    queued = _queued(name)
    ids = {key: id for key, id in (read_json(ledger) if ledger.exists() else {}).items() if id in queued}
    if ids:
        note(f"{len(ids)} runs are already in Slurm's queue")
    earlier: set[str] = set()
    for (_, _, stage), group in groupby(jobs, lambda job: job.turn):
        staged = list(group)
        new = [job for job in staged if _key(job) not in ids and not job.done]
        for first in range(0, len(new), MAX_ARRAY):
            array = new[first : first + MAX_ARRAY]
            submitted = _submit(array, folder, {**site.get(stage, site["finetune"]), "job_name": name}, earlier)
            ids |= dict(zip(map(_key, array), submitted, strict=True))
            write_json(ledger, ids)
            note(f"Submitted {len(array)} runs of {stage} as job {submitted[0].partition('_')[0]}")
        earlier |= {ids[_key(job)].partition("_")[0] for job in staged if _key(job) in ids}
    _wait(jobs, name, set(ids.values()))


class SlurmTask:
    """What runs on the node: the job's command, in a process that can be told to save."""

    def __init__(self, job: Job, gpus: int) -> None:
        self.job, self.gpus, self.pid = job, gpus, 0

    def __call__(self) -> None:
        launcher = ["-m", "accelerate.commands.launch", "--multi_gpu", f"--num_processes={self.gpus}"]
        launcher = [*launcher, "--main_process_port=0"] if self.gpus > 1 else []
        threads = max(1, int(os.environ.get("SLURM_CPUS_PER_TASK", "1")) // max(self.gpus, 1))
        # All that comes from the Hub was fetched before submitting, and a node may have no network to wait for.
        environment = {**os.environ, "OMP_NUM_THREADS": str(threads), "HF_HUB_OFFLINE": "1"}
        with self.job.log.open("a") as log:
            with redirect_stdout(log):
                command = [sys.executable, *launcher, "-m", "prelingual", *self.job.announce()]
            child = subprocess.Popen(command, stdout=log, stderr=log, env=environment, preexec_fn=_ignore_warning)
        self.pid = child.pid
        # Not `child.wait`, whose lock `checkpoint` would find taken.
        if os.waitpid(self.pid, 0)[1]:
            raise RunError(f"{self.job.title} failed: see {self.job.log}")

    def checkpoint(self) -> submitit.helpers.DelayedSubmission:
        """submitit calls this near the time limit, and then requeues the job."""
        if self.pid:
            with suppress(ProcessLookupError, ChildProcessError):
                os.kill(self.pid, signal.SIGTERM)
                os.waitpid(self.pid, 0)
        return submitit.helpers.DelayedSubmission(SlurmTask(self.job, self.gpus))


def _ignore_warning() -> None:
    signal.signal(signal.SIGUSR2, signal.SIG_IGN)  # meant for submitit, but sent to every process of the job


def _submit(jobs: list[Job], folder: Path, options: Json, after: set[str]) -> list[str]:
    executor = submitit.SlurmExecutor(folder, max_num_timeout=MAX_REQUEUES)
    # Not afterok: one failure would hold back a whole array. A job whose own input failed says so and ends.
    dependency = {"dependency": f"afterany:{':'.join(sorted(after))}"} if after else {}
    executor.update_parameters(**options, **dependency, stderr_to_stdout=True)
    cluster = {name: value for name, value in os.environ.items() if name.startswith(("SLURM_CONF", "SLURM_CLUSTERS"))}
    try:
        with submitit.helpers.clean_env():  # a study may itself run inside a job
            os.environ.update(cluster)  # but these say which cluster is meant
            submitted = executor.submit_array([SlurmTask(job, options.get("gpus_per_node", 0)) for job in jobs])
    except FailedJobError as error:
        raise RunError(f"Slurm refused the {jobs[0].stage} runs: {first_line(error)}") from None
    return [job.job_id for job in submitted]


def _wait(jobs: list[Job], name: str, ids: set[str]) -> None:
    note(f"Waiting. Ctrl-C leaves the runs queued, and `scancel --name {name}` cancels them.")
    pause, reported = 1.0, None
    try:
        while ids:
            time.sleep(pause)
            pause = min(pause * 1.05, LONGEST_POLL)
            with suppress(RunError):  # a busy controller times out now and then
                ids &= _queued(name)
            if (state := (sum(job.done for job in jobs), len(ids))) != reported:
                reported = state
                note(f"[{state[0]}/{len(jobs)}] done, {len(ids)} in the queue")
    except KeyboardInterrupt:
        raise Interrupted("The runs go on in Slurm. The same command finds them, and writes the report.") from None


def _queued(name: str) -> set[str]:
    """From squeue, since submitit asks sacct, which needs accounting that not every cluster has."""
    command = ["squeue", "--noheader", "--array", "--format=%i", f"--name={name}", f"--user={getpass.getuser()}"]
    answer = subprocess.run(command, capture_output=True, text=True, check=False)
    if answer.returncode:
        raise RunError(f"squeue failed: {answer.stderr.strip()}")
    return set(answer.stdout.split())


def _key(job: Job) -> str:
    return f"{job.stage}/{job.folder.name}"


WORDS = ("account", "partition", "qos", "constraint", "exclude", "gres", "mem", "mem_per_cpu", "mem_per_gpu")
NUMBERS = ("time", "cpus_per_task", "gpus_per_node", "array_parallelism", "signal_delay_s")
OPTIONS = {
    **dict.fromkeys(WORDS, str),
    **dict.fromkeys(NUMBERS, int),
    "setup": list[str],
    "additional_parameters": dict,
}
"""submitit's names. `additional_parameters` takes any other flag of sbatch."""
DEFAULTS = {"time": 240, "signal_delay_s": 120}
SITE_TABLES = ("pretrain", "finetune")


def read_site(path: Path | None) -> dict[str, Json]:
    """The options of each command: the file's top level, and over it the command's own table."""
    table = read_toml(path) if path else {}
    options = {}
    with within(path):
        check_table(table, {**OPTIONS, **dict.fromkeys(SITE_TABLES, dict)})
        shared = {key: value for key, value in table.items() if key in OPTIONS}
        for command in SITE_TABLES:
            with within(command):
                check_table(table.get(command, {}), OPTIONS)
                options[command] = chosen = {**DEFAULTS, **shared, **table.get(command, {})}
                for key in NUMBERS:
                    require_range(key, chosen.get(key), 0 if key == "gpus_per_node" else 1)
                # A warning that comes as the job starts would requeue it for ever.
                require_range("signal_delay_s", chosen["signal_delay_s"], 1, chosen["time"] * 30)
    return options
