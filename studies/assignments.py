"""A study's tasks, with their data found and checked."""

from dataclasses import dataclass
from pathlib import Path

from prelingual.datasets_scripts.config import TaskConfig
from prelingual.datasets_scripts.names import parse_name
from prelingual.datasets_scripts.tasks import TASKS, open_task
from prelingual.datasets_scripts.tasks.base import Task
from prelingual.runs import Json
from prelingual.studies.design import TaskEntry
from prelingual.studies.jobs import Job, folder_for
from prelingual.studies.sources import Sources, folder_in


@dataclass(frozen=True)
class Assignment:
    name: str
    task: Task
    flags: Json
    """Those that name the task to a command."""
    pretrain: Json
    finetune: Json
    identity: Json
    train_rows: int


def task_flags(name: str, flags: Json, sources: Sources) -> Json:
    kind = TASKS.get(parse_name(flags["task"]).base)
    data = sources.find(name, flags.get("data"), generated=bool(kind and kind.generated))
    if kind and kind.models_language and data and data == sources.data:  # its other files are not the text
        folder_in(data, kind.folder, name)
    return {**flags, "data": data}


def lacks_a_source(entry: TaskEntry, sources: Sources) -> bool:
    """A challenge set that the Hub does not have, and that the user has not brought."""
    kind = TASKS.get(entry.flags["task"])
    return bool(kind and kind.trained_on and not kind.hub and not task_flags(entry.name, entry.flags, sources)["data"])


def assign(entry: TaskEntry, sources: Sources, fetch: bool) -> Assignment:
    flags = task_flags(entry.name, entry.flags, sources)
    task = open_task(TaskConfig(**flags))
    identity, rows = {"name": task.name, **task.parameters}, task.rows.get("train", 0)
    if task.is_local or fetch:
        splits = {split: task.load(split).describe() for split in ("train", *task.scored) if split in task.rows}
        rows = splits["train"]["rows"] if rows else 0
        identity |= splits if task.is_local else {}
    if not task.is_local:  # by name, since a dry run must reach the same identity without the rows
        identity |= {key: str(value) for key, value in flags.items() if value and key != "task"}
    return Assignment(entry.name, task, flags, entry.pretrain, entry.finetune, identity, rows)


def baselines_job(scored: Assignment, taught: Assignment, train_rows: int | None, out: Path) -> Job:
    """A challenge set is `scored` with what another task `taught`. Other tasks are both."""
    flags = {**scored.flags, "train_rows": train_rows}
    if taught is not scored:
        flags["train_data"] = str(taught.flags["data"] or "hub")
    folder = folder_for(
        out, "baselines", scored.task.name, {"tasks": [scored.identity, taught.identity], "rows": train_rows}
    )
    return Job("baselines", f"baselines on {scored.name}", folder, flags)
