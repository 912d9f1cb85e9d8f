"""Settings of the `study` and `report` commands."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from tyro.conf import Positional, arg

from prelingual.errors import require, require_range


@dataclass(frozen=True)
class StudyConfig:
    """Run arms × tasks × seeds and report them. The same command runs only what is not yet done."""

    study: Annotated[Positional[str], arg(metavar="NAME|FILE.toml")]
    """A file, or demo, stsb, best, controls, pre-pretraining; chiang-lee, ballout, cross-domain (each also -small)."""
    data: Path | None = None
    """A folder with the tasks' files, such as glue/STS-B. Without it they come from the Hub."""
    source: tuple[str, ...] = ()
    """NAME=PATH or NAME=HUB_ID for one task or text, such as paws-qqp=dev_and_test.tsv. It wins over --data."""
    out: Path | None = None
    """The study's folder; runs/NAME if not given."""
    executor: Literal["local", "slurm"] = "local"
    """Where the runs go."""
    jobs: int | None = None
    """Local runs at a time; one for each GPU, or else each core, if not given."""
    site: Path | None = None
    """A TOML file of Slurm options."""
    dry_run: bool = False
    """List the runs with estimates of time and disk. Nothing is written, and only a custom task is downloaded."""
    overwrite: bool = False
    """Accept changed settings for an arm that --out has already run. Its earlier runs stay on the disk."""

    def __post_init__(self) -> None:
        require_range("--jobs", self.jobs, 1)
        require(not self.site or self.executor == "slurm", "--site holds Slurm options: add --executor slurm.")
        require(not self.jobs or self.executor == "local", "On Slurm, set array_parallelism in --site, not --jobs.")
        require(not self.data or self.data.is_dir(), f"--data {self.data} is not a folder.")


@dataclass(frozen=True)
class ReportConfig:
    """Write a study's report from the runs that have finished. It needs no data and no study file."""

    folder: Annotated[Positional[Path], arg(metavar="DIR")]
    """The study's folder."""
