"""The fine-tuning tasks. A new one is a file in this folder and a line below."""

from dataclasses import fields

from prelingual.datasets_scripts.names import parse_name
from prelingual.datasets_scripts.tasks.base import Task
from prelingual.datasets_scripts.tasks.overlap import Overlap
from prelingual.datasets_scripts.tasks.stsb import Stsb
from prelingual.errors import unknown

TASKS: dict[str, type[Task]] = {task.name: task for task in (Stsb, Overlap)}


def find_task(text: str) -> Task:
    name = parse_name(text)
    if name.base not in TASKS:
        raise unknown("task", name.base, TASKS)
    if name.config not in (None, "default"):
        raise unknown(f"config of {name.base}", name.config, ["default"])
    kind = TASKS[name.base]
    return kind(**name.integers([field.name for field in fields(kind)]))
