"""A study's tasks, with their data found and checked."""

from dataclasses import dataclass, field

from prelingual.datasets_scripts.config import TaskConfig
from prelingual.datasets_scripts.tasks import TASKS, open_task
from prelingual.datasets_scripts.tasks.base import ChallengeSet, Generated, Task
from prelingual.datasets_scripts.tasks.language_modeling import LanguageModeling
from prelingual.names import parse_name
from prelingual.runs import Json
from prelingual.studies.planning.folders import RunFolders
from prelingual.studies.planning.jobs import Job
from prelingual.studies.spec.data_sources import DataSources, folder_in
from prelingual.studies.spec.study_file import TaskEntry


@dataclass(frozen=True)
class StudyTask:
    name: str
    task: Task
    flags: Json
    """Those that name the task to a command."""
    pretrain: Json
    finetune: Json
    identity: Json
    train_rows: int
    is_read: bool
    """False for a Hub task in a dry run, which downloads nothing."""
    _described: dict[tuple[int | None, float | None], Json] = field(default_factory=dict)

    def splits(self, train_rows: int | None = None, holdout: float | None = None) -> Json:
        """The size and digest of each split that a run with these flags meets, as its `run.json` records them."""
        if self.is_read and (train_rows, holdout) not in self._described:
            self._described[train_rows, holdout] = describe_splits(self.task, train_rows, holdout)
        return self._described.get((train_rows, holdout), {})


def describe_splits(task: Task, train_rows: int | None = None, holdout: float | None = None) -> Json:
    return {split: examples.describe() for split, examples in task.run_splits(train_rows, holdout).items()}


def task_flags(name: str, flags: Json, sources: DataSources) -> Json:
    kind = TASKS.get(parse_name(flags["task"]).base)
    data = sources.find(name, flags.get("data"), generated=bool(kind and issubclass(kind, Generated)))
    if (
        kind and issubclass(kind, LanguageModeling) and data and data == sources.data
    ):  # its other files are not the text
        folder_in(data, kind.folder, name)
    return {**flags, "data": data}


def lacks_a_source(entry: TaskEntry, sources: DataSources) -> bool:
    """A challenge set that the Hub does not have, and that the user has not brought."""
    kind = TASKS.get(entry.flags["task"])
    return bool(
        kind
        and issubclass(kind, ChallengeSet)
        and not kind.hub
        and not task_flags(entry.name, entry.flags, sources)["data"]
    )


def plan_task(entry: TaskEntry, sources: DataSources, fetch: bool, read: bool) -> StudyTask:
    """Its rows are read if `read` is set and they are local, or `fetch` allows a download."""
    flags = task_flags(entry.name, entry.flags, sources)
    task = open_task(TaskConfig(**flags))
    identity, rows = task.identity, task.rows.get("train", 0)
    if is_read := read and (task.is_local or fetch):
        splits = describe_splits(task)
        rows = splits["train"]["rows"] if rows else 0
        identity |= splits if task.is_local else {}
    if not task.is_local:  # by name, since a dry run must reach the same identity without the rows
        identity |= {key: str(value) for key, value in flags.items() if value and key != "task"}
    return StudyTask(entry.name, task, flags, entry.pretrain, entry.finetune, identity, rows, is_read)


def baselines_job(scored: StudyTask, taught: StudyTask, train_rows: int | None, folders: RunFolders) -> Job:
    """A challenge set is `scored` with what another task `taught`. Other tasks are both."""
    flags = {**scored.flags, "train_rows": train_rows}
    if taught is not scored:
        flags["train_data"] = str(taught.flags["data"] or "hub")

    def rows() -> Json:
        reported = scored.task.scored[0]
        return {split: each for split, each in scored.splits(train_rows).items() if split in ("train", reported)}

    identity = {"tasks": [scored.identity, taught.identity], "rows": train_rows}
    # The identity of a task that is read from files has its digests already.
    folder, _ = folders.choose("baselines", scored.task.name, identity, dict if scored.task.is_local else rows)
    return Job("baselines", f"baselines on {scored.name}", folder, flags)
