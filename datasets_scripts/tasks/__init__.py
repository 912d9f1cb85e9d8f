"""The table of fine-tuning tasks. To add a task, write its class in this folder and list it in `TASKS`."""

from collections.abc import Sequence

from prelingual.datasets_scripts.config import TaskConfig
from prelingual.datasets_scripts.tasks.base import Generated, Task
from prelingual.datasets_scripts.tasks.challenges import PawsQqp, QnliAdv
from prelingual.datasets_scripts.tasks.cifar import Cifar10
from prelingual.datasets_scripts.tasks.custom import Custom
from prelingual.datasets_scripts.tasks.diagnostics import Blimp, Diagnostic, Retrieval, Zorro
from prelingual.datasets_scripts.tasks.glue import Cola, Mnli, Mrpc, Qnli, Qqp, Rte, Sst2, Stsb
from prelingual.datasets_scripts.tasks.language_modeling import LanguageModeling
from prelingual.datasets_scripts.tasks.listops import ListOps
from prelingual.datasets_scripts.tasks.overlap import Overlap
from prelingual.datasets_scripts.tasks.proteins import RemoteHomology
from prelingual.datasets_scripts.tasks.skills import Addition, Haystack, Multiplication, Sorting
from prelingual.datasets_scripts.tasks.symbols import Symbolic
from prelingual.errors import require, unknown
from prelingual.names import parse_name

TASKS: frozendict[str, type[Task]] = frozendict(
    {
        task.name: task
        for task in (
            *(Stsb, Qnli, Qqp, Sst2, Mnli, Mrpc, Rte, Cola, PawsQqp, QnliAdv),
            *(ListOps, Cifar10, RemoteHomology),
            *(Haystack, Addition, Multiplication, Sorting),
            *(Blimp, Zorro, Retrieval),
            *(Overlap, LanguageModeling, Custom),
        )
    }
)


def open_task(config: TaskConfig, classes: Sequence[str] | None = None) -> Task:
    """Create the task that `config.task` names.

    When a fine-tuned model is being scored, `classes` are its class names. The `custom` task adopts them.
    """
    name = parse_name(config.task)
    if name.base not in TASKS:
        raise unknown("task", name.base, TASKS)
    return TASKS[name.base].open(name, config, classes)


def text_task(config: TaskConfig) -> Task:
    """Open a task whose text will be used to make a reference. Tasks that hold symbols are refused."""
    task = open_task(config)
    require(not isinstance(task, Symbolic), f"{task.name} holds symbols, and a reference needs natural text.")
    require(not isinstance(task, Diagnostic), f"{task.name} has no training text to make a reference from.")
    return task


def generated_task_class(name: str) -> type[Generated] | None:
    """Return the class of the task with this name if it is a generated task, and otherwise None."""
    kind = TASKS.get(name)
    return kind if kind and issubclass(kind, Generated) else None
