"""The fine-tuning tasks. A new one is a class in this folder and a name below."""

from collections.abc import Sequence

from prelingual.datasets_scripts.config import TaskConfig
from prelingual.datasets_scripts.tasks.base import Generated, Task
from prelingual.datasets_scripts.tasks.challenges import PawsQqp, QnliAdv
from prelingual.datasets_scripts.tasks.cifar import Cifar10
from prelingual.datasets_scripts.tasks.custom import Custom
from prelingual.datasets_scripts.tasks.glue import Cola, Mnli, Mrpc, Qnli, Qqp, Rte, Sst2, Stsb
from prelingual.datasets_scripts.tasks.language_modeling import LanguageModeling
from prelingual.datasets_scripts.tasks.listops import ListOps
from prelingual.datasets_scripts.tasks.overlap import Overlap
from prelingual.datasets_scripts.tasks.proteins import RemoteHomology
from prelingual.datasets_scripts.tasks.symbols import Symbolic
from prelingual.errors import require, unknown
from prelingual.names import parse_name

TASKS: frozendict[str, type[Task]] = frozendict(
    {
        task.name: task
        for task in (
            *(Stsb, Qnli, Qqp, Sst2, Mnli, Mrpc, Rte, Cola, PawsQqp, QnliAdv),
            *(ListOps, Cifar10, RemoteHomology),
            *(Overlap, LanguageModeling, Custom),
        )
    }
)


def open_task(config: TaskConfig, classes: Sequence[str] | None = None) -> Task:
    """`classes` are those of the model that is to be scored, which `custom` takes for its own."""
    name = parse_name(config.task)
    if name.base not in TASKS:
        raise unknown("task", name.base, TASKS)
    return TASKS[name.base].open(name, config, classes)


def text_task(config: TaskConfig) -> Task:
    task = open_task(config)
    require(not isinstance(task, Symbolic), f"{task.name} holds symbols, and a reference needs natural text.")
    return task


def generated_kind(name: str) -> type[Generated] | None:
    """The class of the generated task of this name, if there is one."""
    kind = TASKS.get(name)
    return kind if kind and issubclass(kind, Generated) else None
