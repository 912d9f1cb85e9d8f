"""The `study` command: check everything, run what is not done, and report."""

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
from prelingual.runs import Run
from prelingual.studies.config import ReportConfig, StudyConfig
from prelingual.studies.executors.slurm import SLURM, read_site, run_on_slurm
from prelingual.studies.planning.costs import print_plan
from prelingual.studies.planning.folders import is_before_0_4
from prelingual.studies.planning.jobs import LOGS, PREPARED, STAGES, Job
from prelingual.studies.planning.plan import Plan, plan_of
from prelingual.studies.planning.study_tasks import lacks_a_source
from prelingual.studies.report.write_report import REPORT_FILES, Report, report
from prelingual.studies.spec.data_sources import DataSources
from prelingual.studies.spec.keys import within
from prelingual.studies.spec.study_file import read_study_file
lazy from prelingual.studies.executors.local import run_locally


def study(config: StudyConfig) -> Report | None:
    design, sources = read_study_file(config.study), DataSources(config.data, config.source)
    out = config.out or Path("runs") / slug(design.path.stem)
    execute = _executor(config, out)
    left_out = [task.name for task in design.tasks if lacks_a_source(task, sources)]
    for name in left_out:
        note(f"{name} is not on the Hub, and is left out. To add it, now or later: --source {name}=FILE")
    if not config.dry_run:
        design = replace(design, tasks=[task for task in design.tasks if task.name not in left_out])
    with within(config.study):
        grid = Plan(design, out, sources, fetch=not config.dry_run)
    jobs = grid.jobs
    plan, stored = plan_of(grid, left_out), grid.folders.stored
    replaced = grid.folders.replaced(plan["titles"])
    # Such a study's digests of its data have changed, though the user has changed nothing.
    resplit = bool(stored and is_before_0_4(stored) and any(task.task.moved_rows for task in grid.tasks))
    overwrite = config.overwrite or resplit
    details = {
        "inputs": {"study": config.study, "data": config.data and str(config.data), "source": config.source},
        "children": [job.folder.relative_to(out).as_posix() for job in jobs],
        "plan": plan,
        "replaced": (stored or {}).get("replaced", {}) | replaced,
    }
    stages = sorted({job.stage for job in jobs})
    run = Run(out, "study", grid.recipe, REPORT_FILES, [*stages, LOGS, SLURM], details, grows=True)
    run.check(overwrite)
    if resplit:
        note("An earlier version split this study's data so that scored rows had relatives among the training rows.")
    for place, reason in replaced.items():
        note(f"{out / place} is done again, since {reason}. It stays on the disk.")
    if config.dry_run:
        print_plan(grid)
        return None

    if grid.folders.awaits_trials:
        trials = {need.folder for job in jobs if job.stage == "trials" for need in (job, *job.prerequisites)}
        with run.claim(overwrite):
            _run([job for job in jobs if job.folder in trials], grid, execute)
        _require_done([job for job in jobs if job.folder in trials])
        return study(config)
    with run.claim(overwrite):
        _run(jobs, grid, execute)
        report(ReportConfig(out))
        _require_done(jobs)
        return Report.of(run, run.finish({"runs": len(jobs)}))


def _run(jobs: list[Job], plan: Plan, execute: Callable[[list[Job]], None]) -> None:
    (plan.out / LOGS).mkdir(exist_ok=True)
    for job in jobs:
        if job.stage in PREPARED and not job.done:
            prepare(job, plan.passages_left_out.get(job.folder, list)())
    if not all(job.done for job in jobs):
        execute(jobs)


def prepare(job: Job, left_out: Sequence[str] = ()) -> None:
    """In this process, which has the network that a cluster's nodes may lack."""
    note(f"{job.title}: started")
    command = COMMANDS[STAGES[job.stage]]
    config = command.config()(**{"out": job.folder, **job.flags})
    with job.log.open("a") as log, redirect_stdout(log):
        command.function()(config, **({"without": left_out} if left_out else {}))


def _executor(config: StudyConfig, out: Path) -> Callable[[list[Job]], None]:
    if config.executor == "slurm":
        site = read_site(config.site)
        require(config.dry_run or shutil.which("sbatch"), "--executor slurm needs sbatch, which is not on the PATH.")
        return partial(run_on_slurm, out=out, site=site)
    return lambda jobs: run_locally(jobs, config.jobs)


def _require_done(jobs: list[Job]) -> None:
    if not (unfinished := [job for job in jobs if not job.done]):
        return
    causes = [job for job in unfinished if all(need.done for need in job.prerequisites)]
    listed = "".join(f"\n  {job.title}: see {job.log}" for job in causes)
    blocked = len(unfinished) - len(causes)
    raise RunError(
        f"{len(causes)} of {len(jobs)} runs failed{f', and {blocked} that need them did not start' * bool(blocked)}. "
        f"The same command tries them again.{listed}"
    )
