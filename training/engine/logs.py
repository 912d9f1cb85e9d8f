"""The metrics log, `metrics.jsonl`, and the experiment trackers that `--track` names."""

import json
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

lazy from accelerate import Accelerator
lazy from accelerate.tracking import LOGGER_TYPE_TO_CLASS, get_available_trackers

from prelingual.errors import InputError, require, unknown
from prelingual.runs import METRICS, Json, Run

TRACKERS = "trackers"


@contextmanager
def metrics_log(run: Run, step: int, trackers: Sequence[str]) -> Iterator[Callable[[Json], None]]:
    """Yield a function that writes one line to the log and to the trackers.

    Lines after `step`, left by a run that was killed, are dropped first.
    """
    path = run.folder / METRICS
    path.touch()
    os.truncate(path, _length_up_to(path, step))
    accelerator = Accelerator(log_with=list(trackers), project_dir=run.folder / TRACKERS) if trackers else None
    if accelerator:
        settings = {name: str(value) for name, value in run.recipe["training"].items()}
        accelerator.init_trackers("prelingual", settings)

    def write_line(line: Json) -> None:
        file.write(json.dumps(line) + "\n")
        if accelerator:
            accelerator.log({name: value for name, value in line.items() if name != "step"}, step=line["step"])

    try:
        with path.open("a", buffering=1) as file:
            yield write_line
    finally:
        if accelerator:
            for tracker in accelerator.trackers:
                tracker.finish()


def _length_up_to(path: Path, step: int) -> int:
    """Return how many bytes of the log hold complete lines up to and including this step."""
    length = 0
    with path.open("rb") as file:
        for line in file:
            try:
                if not line.endswith(b"}\n") or json.loads(line)["step"] > step:
                    break
            except ValueError, KeyError, TypeError:
                raise InputError(f"{path} is damaged. Restore it, or delete it to resume without its lines.") from None
            length += len(line)
    return length


def check_trackers(names: Sequence[str]) -> None:
    """Raise an error for a tracker that accelerate does not know, or that is not installed."""
    for name in names:
        if name not in LOGGER_TYPE_TO_CLASS:
            raise unknown("tracker", name, LOGGER_TYPE_TO_CLASS)
        require(name in map(str, get_available_trackers()), f"The tracker {name} is not installed: pip install {name}")
