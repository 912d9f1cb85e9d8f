"""Run a study's jobs on Slurm through submitit.

Each stage is submitted as job arrays that wait for the arrays of the earlier stages. What the site's limits do not
admit at once is submitted as the queue drains.
"""

import getpass
import os
import re
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import redirect_stdout, suppress
from itertools import groupby
from pathlib import Path

lazy import submitit
lazy from submitit.core.utils import FailedJobError

from prelingual.console import note
from prelingual.digests import digest
from prelingual.errors import Interrupted, RunError
from prelingual.files import read_json, write_json
from prelingual.layouts import require_layout
from prelingual.runs import Json
from prelingual.studies.executors.site import submission_variables
from prelingual.studies.planning.jobs import Job

SLURM_FOLDER = "slurm"
MAX_ARRAY_SIZE = 1000  # Slurm's default limit
MAX_REQUEUES = 100
MAX_POLL_SECONDS = 60
ARRAY_TOO_LARGE = re.compile("Invalid job array specification")
QUEUE_FULL = re.compile(r"Submit\w*Limit|temporarily una")
"""sbatch names a limit such as AssocMaxSubmitJobLimit or QOSMaxSubmitJobPerUserLimit, or else the cluster is full."""
FILLED_BY_OTHERS = re.compile("Grp|PerAccount|temporarily")


def run_on_slurm(jobs: list[Job], out: Path, site: dict[str, Json]) -> None:
    """Submit the jobs that are neither finished nor queued, and wait for all. `jobs` must be sorted by `Job.order`."""
    queue = Queue(jobs, out)
    if queue.ids:
        note(f"{len(queue.ids)} runs are already in Slurm's queue")
    unsubmitted = [job for job in jobs if _key(job) not in queue.ids and not job.done]
    try:
        for (_, _, stage), group in groupby(list(unsubmitted), lambda job: job.order):
            waiting = list(group)
            while waiting:
                count = queue.submit_some(waiting, site.get(stage, site["finetune"]))
                del waiting[:count], unsubmitted[:count]
        note(f"Waiting. Ctrl-C leaves the runs queued, and `scancel --name {queue.job_name}` cancels them.")
        queue.wait_until(lambda: not queue.ids)
    except KeyboardInterrupt:
        rest = f"submit the other {len(unsubmitted)}" if unsubmitted else "wait for them"
        raise Interrupted(
            f"The queued runs continue in Slurm. Run the same command to {rest} and write the report."
        ) from None


class Queue:
    """The study's jobs in Slurm's queue, and what the refusals have shown of the site's limits.

    The limits are learned by asking, since they may be set for a user, an account, a partition or a QOS.
    """

    def __init__(self, jobs: list[Job], out: Path) -> None:
        self.jobs = jobs
        self.folder = out / SLURM_FOLDER
        self.folder.mkdir(exist_ok=True)
        self.job_name = f"prelingual-{digest(str(out.resolve()))[:8]}"
        self.largest_array = MAX_ARRAY_SIZE
        self.most_queued: int | None = None
        """How many jobs the user had in the queue when Slurm last refused a single one."""
        self.ids_file = self.folder / "jobs.json"
        self.ids: dict[str, str] = read_json(self.ids_file) if self.ids_file.exists() else {}
        """The Slurm id of each job that is in the queue. The file lets a restarted study find them."""
        require_layout(self.ids_file, self.ids, {"*": str})
        self._progress = ""
        self._refresh()

    def submit_some(self, jobs: list[Job], options: Json) -> int:
        """Wait for room, and submit as many of these jobs of one stage as fit in one array. Returns how many."""
        self.wait_until(lambda: self._room(jobs[0], options) > 0)
        size = min(len(jobs), self._room(jobs[0], options))
        while True:
            try:
                self._submit_array(jobs[:size], options)
                return size
            except FailedJobError as error:
                refusal = " ".join(str(error).replace("sbatch: error:", "").split())
            for left_over in self.folder.glob("[0-9a-f]" * 32 + ".pkl"):  # submitit leaves one for each refused job
                left_over.unlink()
            if size > 1 and ARRAY_TOO_LARGE.search(refusal):
                size = self.largest_array = size // 2
            elif size > 1 and QUEUE_FULL.search(refusal):
                size //= 2
            elif QUEUE_FULL.search(refusal) and self.queued_by_user:
                if self.most_queued is None:
                    note("Slurm takes no more jobs for now. Leave this command running: it submits the rest in turn.")
                self.most_queued = self.queued_by_user
                return 0
            elif QUEUE_FULL.search(refusal) and FILLED_BY_OTHERS.search(refusal):
                note("Other users' jobs fill Slurm's queue. Trying again in a minute.")
                time.sleep(MAX_POLL_SECONDS)
                return 0
            else:
                raise RunError(f"Slurm refused the {jobs[0].stage} runs: {refusal}")

    def wait_until(self, condition: Callable[[], bool]) -> None:
        """Poll the queue until the condition holds, and print the progress whenever it changes."""
        pause = 1.0
        while not condition():
            time.sleep(pause)
            pause = min(pause * 1.05, MAX_POLL_SECONDS)
            with suppress(RunError):  # a busy Slurm controller times out now and then
                self._refresh()
            progress = f"[{sum(job.done for job in self.jobs)}/{len(self.jobs)}] done, {len(self.ids)} in the queue"
            if progress != self._progress:
                note(progress)
                self._progress = progress

    def _room(self, job: Job, options: Json) -> int:
        """Return how many jobs of this job's stage may be submitted now."""
        limits = [self.largest_array]
        if self.most_queued:
            limits.append(self.most_queued - self.queued_by_user)
        of_this_stage = sum(other.order == job.order and _key(other) in self.ids for other in self.jobs)
        if of_this_stage and "array_parallelism" in options:  # Slurm applies it only within one array
            limits.append(options["array_parallelism"] - of_this_stage)
        return min(limits)

    def _submit_array(self, jobs: list[Job], options: Json) -> None:
        """Submit jobs as one array, which starts once the queued jobs of all earlier stages have ended."""
        earlier = (self.ids.get(_key(job)) for job in self.jobs if job.order < jobs[0].order)
        arrays = sorted({_array_id(slurm_id) for slurm_id in earlier if slurm_id})
        executor = submitit.SlurmExecutor(self.folder, max_num_timeout=MAX_REQUEUES)
        executor.update_parameters(
            # A site may forbid requeueing by default, and may refuse the wckey that submitit would add.
            **options | {"additional_parameters": {"requeue": True, **options.get("additional_parameters", {})}},
            wckey=None,
            job_name=self.job_name,
            # With afterok, one failure would hold back a whole array. Instead, a job whose input failed says so.
            dependency=f"afterany:{':'.join(arrays)}" if arrays else None,
            stderr_to_stdout=True,
        )
        tasks = [SlurmTask(job, options.get("gpus_per_node"), options["signal_delay_s"]) for job in jobs]
        variables = submission_variables(options)
        with submitit.helpers.clean_env():
            os.environ.update(variables)
            submitted = [each.job_id for each in executor.submit_array(tasks)]
        self.ids |= dict(zip(map(_key, jobs), submitted, strict=True))
        self.queued_by_user += len(jobs)
        write_json(self.ids_file, self.ids)
        note(f"Submitted {len(jobs)} runs of {jobs[0].stage} as job {_array_id(submitted[0])}")

    def _refresh(self) -> None:
        """Ask squeue for the user's jobs. submitit would ask sacct, which needs job accounting."""
        command = ["squeue", "--noheader", "--array", "--format=%i %j", f"--user={getpass.getuser()}"]
        # A user's own defaults for squeue could hide jobs.
        environment = {name: value for name, value in os.environ.items() if not name.startswith("SQUEUE_")}
        squeue = subprocess.run(command, capture_output=True, text=True, check=False, env=environment)
        if squeue.returncode:
            raise RunError(f"squeue failed: {squeue.stderr.strip()}")
        lines = set(squeue.stdout.splitlines())
        self.queued_by_user = len(lines)
        self.ids = {key: slurm_id for key, slurm_id in self.ids.items() if f"{slurm_id} {self.job_name}" in lines}


class SlurmTask:
    """The callable that submitit runs on a node. It runs a job's command in a child that it can tell to save."""

    def __init__(self, job: Job, gpus: int | None, seconds_to_save: int) -> None:
        self.job = job
        self.gpus = gpus
        self.seconds_to_save = seconds_to_save
        self.pid = 0

    def __call__(self) -> None:
        processes = max(1, self.gpus or int(os.environ.get("SLURM_GPUS_ON_NODE", "1")))
        launcher = []
        if processes > 1:
            # This is what `accelerate launch` calls, but that would take GPUs and machines from the user's own config.
            launcher = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
            launcher.append(f"--nproc-per-node={processes}")
        environment = os.environ | {
            "OMP_NUM_THREADS": str(max(1, int(os.environ.get("SLURM_CPUS_PER_TASK", "1")) // processes)),
            # Everything from the Hub was downloaded before submitting, and a node with no network would wait in vain.
            "HF_HUB_OFFLINE": "1",
            # By default the launcher kills its workers 30 seconds after it has told them to stop.
            "TORCH_ELASTIC_SHUTDOWN_TIMEOUT": str(self.seconds_to_save),
        }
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
        return submitit.helpers.DelayedSubmission(SlurmTask(self.job, self.gpus, self.seconds_to_save))


def _ignore_warning() -> None:
    """Ignore Slurm's warning of the time limit. It is meant for submitit, but every process of the job gets it."""
    signal.signal(signal.SIGUSR2, signal.SIG_IGN)


def _array_id(slurm_id: str) -> str:
    """Return the array's part of an id such as "1234_5"."""
    return slurm_id.partition("_")[0]


def _key(job: Job) -> str:
    """Return the key of a job in `jobs.json`."""
    return f"{job.stage}/{job.folder.name}"
