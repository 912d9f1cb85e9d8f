"""The flags of the `study` and `report` commands."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from tyro.conf import Positional, arg

from prelingual.errors import require, require_range


@dataclass(frozen=True)
class StudyConfig:
    """Run every arm of a study on every task and seed, and write a report. Finished runs are not repeated."""

    study: Annotated[Positional[str], arg(metavar="NAME|FILE.toml")]
    """A study file, or a built-in: demo, stsb, best, controls, anatomy, pre-pretraining, chiang-lee, ballout,
    cross-domain. Add -small to one of the last three for a version that runs on a laptop."""
    data: Path | None = None
    """Read the tasks' files, such as glue/STS-B, from this folder. By default they are downloaded from the Hub."""
    source: tuple[str, ...] = ()
    """Read one task or text from elsewhere, given as NAME=PATH or NAME=HUB_ID, such as paws-qqp=dev_and_test.tsv.
    This takes precedence over --data."""
    out: Path | None = None
    """The folder for the study's runs and report. The default is runs/NAME."""
    executor: Literal["local", "slurm"] = "local"
    """Whether to execute the runs on this machine or submit them to Slurm."""
    jobs: int | None = None
    """How many runs execute at once on this machine. The default is one for each core, but at most one for each GPU,
    or eight if the models are small."""
    site: Path | None = None
    """A TOML file of options for --executor slurm, such as the partition and the time limit."""
    dry_run: bool = False
    """Only list the runs, with estimates of time and disk space.
    This writes nothing, and downloads nothing but a custom task."""
    overwrite: bool = False
    """Allow changed settings for an arm that has already run in --out. Its earlier runs stay on the disk."""

    def __post_init__(self) -> None:
        require_range("--jobs", self.jobs, 1)
        require(not self.site or self.executor == "slurm", "--site holds Slurm options: add --executor slurm.")
        require(not self.jobs or self.executor == "local", "On Slurm, set array_parallelism in --site, not --jobs.")
        require(not self.data or self.data.is_dir(), f"--data {self.data} is not a folder.")


@dataclass(frozen=True)
class ReportConfig:
    """Write a study's report from the runs that have finished. It needs no data and no study file."""

    folder: Annotated[Positional[Path], arg(metavar="DIR")]
    """The folder that `prelingual study` wrote."""
