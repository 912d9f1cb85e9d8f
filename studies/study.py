"""The `study` command: check everything, run what is not done, and report."""

import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path

from prelingual.datasets_scripts.config import ReferenceConfig
from prelingual.datasets_scripts.make_reference import reference
from prelingual.errors import RunError, require
from prelingual.files import slug
from prelingual.runs import Json, Run
from prelingual.studies.config import StudyConfig
from prelingual.studies.design import read_design
from prelingual.studies.estimates import print_plan
from prelingual.studies.grid import Grid
from prelingual.studies.jobs import LOGS, STAGES, Job
from prelingual.studies.report import REPORT, write_report
from prelingual.studies.results import RESULTS, write_results
from prelingual.studies.site_file import read_site
from prelingual.studies.slurm import SLURM, run_on_slurm
from prelingual.studies.toml_files import within


def study(config: StudyConfig) -> Json | None:
    design = read_design(config.study)
    out = config.out or Path("runs") / slug(design.path.stem)
    execute = _executor(config, out)
    with within(config.study):
        grid = Grid(design, out, config.data, fetch=not config.dry_run)
    jobs = grid.jobs
    children = [job.folder.relative_to(out).as_posix() for job in jobs]
    details = {"inputs": {"study": config.study, "data": config.data and str(config.data)}, "children": children}
    run = Run(out, "study", grid.recipe, [RESULTS, REPORT], [*STAGES, LOGS, SLURM], details, grows=True)
    if config.dry_run:
        run.check(config.overwrite)
        print_plan(grid)
        return None

    with run.claim(config.overwrite):
        (out / LOGS).mkdir(exist_ok=True)
        for job in jobs:
            if job.stage == "references" and not job.done:  # here, where there is a network to fetch the text
                reference(ReferenceConfig(**job.flags, out=job.folder))
        if not all(job.done for job in jobs):
            execute(jobs)
        write_results(grid.cells, out)
        write_report(grid, out)
        print(f"The report is {out / REPORT}, and every score is in {out / RESULTS}.")
        if unfinished := [job for job in jobs if not job.done]:
            raise RunError(_failures(unfinished, len(jobs)))
        return run.finish({"runs": len(jobs)})


def _executor(config: StudyConfig, out: Path) -> Callable[[list[Job]], None]:
    if config.executor == "slurm":
        site = read_site(config.site)
        require(config.dry_run or shutil.which("sbatch"), "--executor slurm needs sbatch, which is not on the PATH.")
        return partial(run_on_slurm, out=out, site=site)

    def locally(jobs: list[Job]) -> None:
        from prelingual.studies.local import run_locally  # torch, which a finished study needs no more than a dry run

        run_locally(jobs, config.jobs)

    return locally


def _failures(unfinished: list[Job], total: int) -> str:
    causes = [job for job in unfinished if all(need.done for need in job.prerequisites)]
    listed = "".join(f"\n  {job.title}: see {job.log}" for job in causes)
    blocked = len(unfinished) - len(causes)
    return (
        f"{len(causes)} of {total} runs failed{f', and {blocked} that need them did not start' * bool(blocked)}. "
        f"The same command tries them again.{listed}"
    )
