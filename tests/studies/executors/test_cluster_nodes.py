"""What a job needs on a cluster's node, tried without Slurm: data with no network, a launcher, and its options."""

import os
import threading
from contextlib import suppress
from pathlib import Path

import datasets
import psutil
import pytest
from support.commands import PRELINGUAL, fails, logged, read, spawn
from support.waiting import wait_until

from prelingual.datasets_scripts.tasks.proteins import FILES
from prelingual.errors import RunError
from prelingual.studies.executors.site import read_site, submission_variables
from prelingual.studies.executors.slurm import SlurmTask
from prelingual.studies.planning.jobs import Job

LOAD = """
from prelingual.datasets_scripts.config import TaskConfig
from prelingual.datasets_scripts.tasks import open_task
print([open_task(TaskConfig(task=task)).load("train").describe() for task in ("lm,words=6000", "remote-homology")])
"""


@pytest.mark.slow
def test_a_streamed_text_and_a_task_of_named_files_load_offline_once_a_study_has_read_them(hub, text):
    lines = datasets.Dataset.from_dict({"text": text.read_text().splitlines()})
    lines.to_parquet("text/wikitext-103-raw-v1/train.parquet", batch_size=50)
    config = "{config_name: wikitext-103-raw-v1, data_files: wikitext-103-raw-v1/train.parquet}"
    Path("text/README.md").write_text(f"---\nconfigs: [{config}]\n---\n")
    hub.add("dataset", "Salesforce/wikitext", "text")
    Path("proteins").mkdir()
    for number, file in enumerate(FILES.values()):
        Path("proteins", file).write_text(f"primary,fold_label\nMKT,{number}\nAYIA,7\n")
    hub.add("dataset", "proteinea/remote_homology", "proteins")
    environment = hub.environment | {"HF_HOME": str(Path("cache").absolute())}
    script = [PRELINGUAL[0], "-c", "import datasets.config; datasets.config.USE_PARQUET_EXPORT = False" + LOAD]
    online = spawn(script, **environment).stdout  # its status also shows that a half-read stream did not abort it
    hub.requests.clear()
    assert spawn(script, **environment | {"HF_HUB_OFFLINE": "1"}).stdout == online and not hub.requests


@pytest.mark.slow
def test_a_job_with_two_devices_ignores_the_users_accelerate_config_and_has_time_to_save(monkeypatch):
    Path("home/accelerate").mkdir(parents=True)
    settings = "compute_environment: LOCAL_MACHINE\ndistributed_type: MULTI_GPU\nnum_machines: 2\ngpu_ids: '3'\n"
    Path("home/accelerate/default_config.yaml").write_text(settings)
    monkeypatch.setenv("HF_HOME", str(Path("home").absolute()))
    Path("out/logs").mkdir(parents=True)
    flags = {"language": "echo", "tokens": 9000, "steps": 100_000, "log_every": 1, "layers": 1, "batch_size": 2}
    job = Job("pretrain", "a job", Path("out/pretrain/job"), flags)
    task = SlurmTask(job, gpus=2, seconds_to_save=600)

    def run():
        with suppress(RunError, ChildProcessError):  # either thread may be the one that sees it end
            task()

    (thread := threading.Thread(target=run)).start()
    try:
        wait_until(lambda: (job.folder / "metrics.jsonl").exists() and logged(job.folder))
        timeout = psutil.Process(task.pid).environ()["TORCH_ELASTIC_SHUTDOWN_TIMEOUT"]
    finally:
        again = task.checkpoint().function
        thread.join()
    assert read(job.folder, "run.json")["runtime"]["processes"] == 2 and "Stopped after step" in job.log.read_text()
    assert int(timeout) == again.seconds_to_save == 600


@pytest.mark.parametrize(
    ("limit", "minutes"), [("90", 90), ("10:30", 11), ("2:00:00", 120), ("1-2", 1560), ("1-0:30", 1470)]
)
def test_the_users_time_limit_is_the_default(limit, minutes, monkeypatch):
    monkeypatch.setenv("SBATCH_TIMELIMIT", limit)
    Path("site.toml").write_text("pretrain.time = 500")
    assert [options["time"] for options in read_site(Path("site.toml")).values()] == [500, minutes]
    monkeypatch.setenv("SBATCH_TIMELIMIT", "soon")
    assert "SBATCH_TIMELIMIT is 'soon'" in fails("study demo --executor slurm --dry-run")


def test_the_site_file_overrides_the_users_variables(monkeypatch):
    names = ["SBATCH_ACCOUNT", "SBATCH_QOS", "SBATCH_MEM_PER_CPU", "SBATCH_RESERVATION", "SBATCH_WAIT", "SLURM_JOB_ID"]
    monkeypatch.setattr(os, "environ", dict.fromkeys(names, "x"))
    options = {"qos": "long", "mem": "4G", "additional_parameters": {"reservation": "ours"}}
    assert submission_variables(options) == {"SBATCH_ACCOUNT": "x"}
