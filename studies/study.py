"""The `study` command: plan and check every run, execute those that have not finished, and write the report."""

import shutil
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from dataclasses import replace
from functools import partial
from pathlib import Path

from prelingual.commands import COMMANDS
from prelingual.console import note
from prelingual.errors import RunError, require
from prelingual.files import slug
from prelingual.runs import Run, stored_preset
from prelingual.studies.config import ReportConfig, StudyConfig
from prelingual.studies.executors.site import read_site
from prelingual.studies.executors.slurm import SLURM_FOLDER, run_on_slurm
from prelingual.studies.planning.costs import print_plan
from prelingual.studies.planning.folders import is_before_0_4
from prelingual.studies.planning.jobs import LOGS, PREPARATION_STAGES, STAGES, Job
from prelingual.studies.planning.plan import Plan
from prelingual.studies.planning.stored_plan import describe_plan
from prelingual.studies.planning.study_tasks import lacks_a_source
from prelingual.studies.report.write_report import REPORT_FILES, Report, report
from prelingual.studies.spec.data_sources import DataSources
from prelingual.studies.spec.keys import prefix_errors
from prelingual.studies.spec.study_file import read_study_file
lazy from prelingual.studies.executors.local import run_locally

type Executor = Callable[[list[Job]], None]
"""A function that runs the unfinished jobs of a list, and returns when they have all ended."""


def study(config: StudyConfig) -> Report | None:
    """Run a study and return its report. A dry run only prints the plan, and returns None."""
    study_file = read_study_file(config.study)
    sources = DataSources(config.data, config.source)
    out = config.out or Path("runs") / slug(study_file.path.stem)
    executor = _choose_executor(config, out)

    left_out = [task.name for task in study_file.tasks if lacks_a_source(task, sources)]
    for name in left_out:
        note(f"{name} is not on the Hub, and is left out. To add it, now or later, pass --source {name}=PATH")
    if not config.dry_run:
        study_file = replace(study_file, tasks=[task for task in study_file.tasks if task.name not in left_out])
    with prefix_errors(config.study):
        plan = Plan(study_file, out, sources, fetch=not config.dry_run)

    run, overwrite = _check_study_folder(config, plan, left_out)
    if config.dry_run:
        print_plan(plan)
        return None

    if plan.folders.awaits_trials:
        # Whether a stored run can be kept depends on the learning rate that its trials choose. So run the trials
        # first, and then plan again.
        trials = plan.jobs_up_to_trials
        with run.claim(overwrite):
            _run_jobs(trials, plan, executor)
        _require_done(trials)
        return study(config)

    with run.claim(overwrite):
        _run_jobs(plan.jobs, plan, executor)
        report(ReportConfig(out))
        _require_done(plan.jobs)
        return Report.of(run, run.finish({"runs": len(plan.jobs)}))


def prepare(job: Job, left_out: Sequence[str] = ()) -> None:
    """Make a reference, a corpus or a task's baselines. A corpus is built without the passages in `left_out`.

    These jobs run in the study's own process, because they may download data and a cluster's nodes may have no network.
    """
    note(f"{job.title}: started")
    command = COMMANDS[STAGES[job.stage]]
    config_class, function = command.config(), command.function()
    config = config_class(**{"out": job.folder, **job.flags})
    with job.log.open("a") as log, redirect_stdout(log):
        if left_out:
            function(config, without=left_out)
        else:
            function(config)


def _choose_executor(config: StudyConfig, out: Path) -> Executor:
    if config.executor == "slurm":
        site = read_site(config.site)
        require(config.dry_run or shutil.which("sbatch"), "--executor slurm needs sbatch, which is not on the PATH.")
        return partial(run_on_slurm, out=out, site=site)
    return lambda jobs: run_locally(jobs, config.jobs)  # unlike `partial`, this imports torch only when it is called


def _check_study_folder(config: StudyConfig, plan: Plan, left_out: list[str]) -> tuple[Run, bool]:
    """Check that the study may write to its folder, and tell the user which stored runs will be done again.

    Returns the `Run` that holds the study's own `run.json`, and whether that may replace a different recipe.
    """
    description = describe_plan(plan, left_out)
    stored = plan.folders.stored_study or {}
    replaced = plan.folders.replaced_runs(description["titles"])
    details = {
        "inputs": {"study": config.study, "data": str(config.data) if config.data else None, "source": config.source},
        "children": [plan.relative_folder(job) for job in plan.jobs],
        "plan": description,
        "replaced": stored.get("replaced", {}) | replaced,
    }
    stages = sorted({job.stage for job in plan.jobs})
    first_runs = (plan.out / child for child in stored.get("children", ()) if child.startswith("pretrain/"))
    preset = next(filter(None, map(stored_preset, first_runs)), None)
    advice = ""
    if preset not in (None, plan.study_file.preset):
        advice = f'To go on with it, write preset = "{preset}" in the study file.'
    private = [*stages, LOGS, SLURM_FOLDER]
    run = Run(plan.out, "study", plan.recipe, REPORT_FILES, private, details, grows=True, advice=advice)

    # Versions before 0.4 split some tasks differently. That changes the digests of the data though the user has
    # changed nothing, so it must not call for --overwrite.
    is_resplit = bool(stored) and is_before_0_4(stored) and any(task.definition.moved_rows for task in plan.tasks)
    overwrite = config.overwrite or is_resplit
    run.check(overwrite)
    if is_resplit:
        note("An earlier version split this study's data so that scored rows had relatives among the training rows.")
    for folder, reason in replaced.items():
        note(f"{plan.out / folder} is done again, since {reason}. The earlier run stays on the disk.")
    return run, overwrite


def _run_jobs(jobs: list[Job], plan: Plan, executor: Executor) -> None:
    """Run the unfinished jobs: first those that prepare data, in this process, and then the rest on the executor."""
    (plan.out / LOGS).mkdir(exist_ok=True)
    for job in jobs:
        if job.stage in PREPARATION_STAGES and not job.done:
            read_passages = plan.passages_left_out.get(job.folder)
            prepare(job, read_passages() if read_passages else ())
    if not all(job.done for job in jobs):
        executor(jobs)


def _require_done(jobs: list[Job]) -> None:
    """If any job is unfinished, raise an error that lists the failed ones with their logs."""
    unfinished = [job for job in jobs if not job.done]
    if not unfinished:
        return
    failed = [job for job in unfinished if all(need.done for need in job.prerequisites)]
    summary = f"{len(failed)} of {len(jobs)} runs failed"
    if blocked := len(unfinished) - len(failed):
        summary += f", and {blocked} that need them did not start"
    logs = "".join(f"\n  {job.title}: see {job.log}" for job in failed)
    raise RunError(f"{summary}. Run the same command to try them again.{logs}")
