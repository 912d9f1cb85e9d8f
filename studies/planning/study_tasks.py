"""Find and check the data of a study's tasks, and plan the job that scores each task's baselines."""

from dataclasses import dataclass, field

from prelingual.datasets_scripts.config import TaskConfig
from prelingual.datasets_scripts.tasks import TASKS, open_task
from prelingual.datasets_scripts.tasks.base import ChallengeSet, Generated, Task
from prelingual.datasets_scripts.tasks.diagnostics import Diagnostic, MinimalPairs, Retrieval
from prelingual.datasets_scripts.tasks.language_modeling import LanguageModeling
from prelingual.names import parse_name
from prelingual.runs import Json
from prelingual.studies.planning.folders import RunFolders
from prelingual.studies.planning.jobs import Job
from prelingual.studies.spec.data_sources import DataSources, require_subfolder
from prelingual.studies.spec.study_file import TaskEntry


@dataclass(frozen=True)
class StudyTask:
    """An entry of a study file's `tasks`, with the task opened and its data found."""

    name: str
    """Its name in the study file and the report, which may differ from `definition.name`."""
    definition: Task
    flags: Json
    """The flags that select this task and its data in a command."""
    pretrain: Json
    finetune: Json
    identity: Json
    train_rows: int
    is_read: bool
    """Whether its rows were read. Those of a Hub task are not in a dry run, which downloads nothing."""
    _splits_cache: dict[tuple[int | None, float | None], Json] = field(default_factory=dict)

    @property
    def main_metric(self) -> str:
        """The metric by which a learning rate is chosen."""
        return self.definition.metrics[0]

    @property
    def is_challenge_set(self) -> bool:
        """Whether it has no training of its own, and only scores the models that were fine-tuned on another task."""
        return isinstance(self.definition, ChallengeSet | Diagnostic)

    @property
    def is_language_modeling(self) -> bool:
        return isinstance(self.definition, LanguageModeling)

    def splits(self, train_rows: int | None = None, holdout: float | None = None) -> Json:
        """Return `describe_splits` of this task, computed once. It is empty if the rows were not read."""
        if not self.is_read:
            return {}
        if (train_rows, holdout) not in self._splits_cache:
            self._splits_cache[train_rows, holdout] = describe_splits(self.definition, train_rows, holdout)
        return self._splits_cache[train_rows, holdout]


def plan_task(entry: TaskEntry, sources: DataSources, fetch: bool, read: bool) -> StudyTask:
    """Open a task and compute its identity. With `read`, its rows are read if they are local or `fetch` is set."""
    flags = task_flags(entry.name, entry.flags, sources)
    task = open_task(TaskConfig(**flags))
    identity = task.identity
    train_rows = task.rows.get("train", 0)
    is_read = read and (task.is_local or fetch)
    if is_read:
        splits = describe_splits(task)
        if train_rows:
            train_rows = splits["train"]["rows"]
        if task.is_local:
            identity |= splits
    if not task.is_local:
        # A Hub task is identified by its flags, since a dry run must reach the same identity without the rows.
        identity |= {key: str(value) for key, value in flags.items() if (value or value == "") and key != "task"}
    return StudyTask(entry.name, task, flags, entry.pretrain, entry.finetune, identity, train_rows, is_read)


def task_flags(name: str, flags: Json, sources: DataSources) -> Json:
    """Return a task's flags from the study file, with `data` set to where the task will be read from."""
    task_class = TASKS.get(parse_name(flags["task"]).base)
    is_generated = task_class is not None and issubclass(task_class, Generated | Retrieval)
    data = sources.find(name, flags.get("data"), is_generated)
    if task_class and issubclass(task_class, LanguageModeling | MinimalPairs) and data and data == sources.data:
        # Without its own subfolder, the task would take all the other files in --data for its text.
        require_subfolder(data, task_class.folder, name)
    return {**flags, "data": data}


def lacks_a_source(entry: TaskEntry, sources: DataSources) -> bool:
    """Say whether this is a challenge set that is not on the Hub, and for which the user has given no file."""
    task_class = TASKS.get(entry.flags["task"])
    if not task_class or not issubclass(task_class, ChallengeSet | MinimalPairs) or task_class.hub:
        return False
    return not task_flags(entry.name, entry.flags, sources)["data"]


def describe_splits(task: Task, train_rows: int | None = None, holdout: float | None = None) -> Json:
    """Return the size and digest of each split that a run with these flags uses, as its `run.json` records them."""
    return {split: examples.describe() for split, examples in task.run_splits(train_rows, holdout).items()}


def plan_baselines(task: StudyTask, trained_on: StudyTask, train_rows: int | None, folders: RunFolders) -> Job:
    """Plan the job that scores a task's baselines. `trained_on` is the task itself, unless that is a challenge set."""
    flags = {**task.flags, "train_rows": train_rows}
    if trained_on is not task:
        flags["train_data"] = str(trained_on.flags["data"] or "hub")

    def splits_to_check() -> Json:
        if task.definition.is_local:  # its identity has the digests of its splits already
            return {}
        used = ("train", task.definition.scored[0])
        return {split: description for split, description in task.splits(train_rows).items() if split in used}

    identity = {"tasks": [task.identity, trained_on.identity], "rows": train_rows}
    folder, _ = folders.choose("baselines", task.definition.name, identity, splits_to_check)
    return Job("baselines", f"baselines on {task.name}", folder, flags)
