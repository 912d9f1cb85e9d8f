"""The fine-tuning tasks. A new one is a class in this folder and a name below."""

from collections.abc import Sequence

from prelingual.datasets_scripts.config import TaskConfig
from prelingual.datasets_scripts.tasks.base import Task
from prelingual.datasets_scripts.tasks.challenges import PawsQqp, QnliAdv
from prelingual.datasets_scripts.tasks.cifar import Cifar10
from prelingual.datasets_scripts.tasks.custom import Custom
from prelingual.datasets_scripts.tasks.glue import Cola, Mnli, Mrpc, Qnli, Qqp, Rte, Sst2, Stsb
from prelingual.datasets_scripts.tasks.listops import ListOps
from prelingual.datasets_scripts.tasks.lm import LanguageModeling
from prelingual.datasets_scripts.tasks.overlap import Overlap
from prelingual.datasets_scripts.tasks.proteins import RemoteHomology
from prelingual.errors import require, unknown
from prelingual.names import parse_name

TASKS: dict[str, type[Task]] = {
    task.name: task
    for task in (
        *(Stsb, Qnli, Qqp, Sst2, Mnli, Mrpc, Rte, Cola, PawsQqp, QnliAdv),
        *(ListOps, Cifar10, RemoteHomology),
        *(Overlap, LanguageModeling, Custom),
    )
}


def open_task(config: TaskConfig, classes: Sequence[str] | None = None) -> Task:
    """`classes` are those of the model that is to be scored, which `custom` takes for its own."""
    name = parse_name(config.task)
    if name.base not in TASKS:
        raise unknown("task", name.base, TASKS)
    return Custom(name, config, classes) if name.base == Custom.name else TASKS[name.base](name, config)


def text_task(config: TaskConfig) -> Task:
    task = open_task(config)
    require(not task.symbolic, f"{task.name} holds symbols, and a reference needs natural text.")
    return task
