"""What a model's outputs mean."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor
from torch.nn import functional as F

from prelingual.console import note
from prelingual.datasets_scripts.readers.labels import class_key
from prelingual.datasets_scripts.tasks.base import ChallengeSet, Task, classes_in
from prelingual.errors import require
from prelingual.runs import Json


def head_settings(classes: Sequence[str]) -> Json:
    """For a model's config. With no classes, the head gives one number."""
    names = classes or ["score"]
    return {
        "problem_type": "single_label_classification" if classes else "regression",
        "id2label": dict(enumerate(names)),
        "label2id": {name: number for number, name in enumerate(names)},
    }


def losses_of(logits: Tensor, labels: Tensor) -> Tensor:
    if labels.is_floating_point():
        return F.mse_loss(logits.float().squeeze(1), labels, reduction="none")
    return F.cross_entropy(logits.float(), labels, reduction="none")


def classes_of(config: Any) -> list[str]:
    return [config.id2label[number] for number in range(config.num_labels)] if config.num_labels > 1 else []


def head_order(config: Any, task: Task, name: str) -> list[int]:
    """The task's class for each output, by name: models from different sources number MNLI's classes differently."""
    classes = classes_in(task)
    own, wanted = classes_of(config), [class_key(each) for each in classes]
    if own == [f"LABEL_{number}" for number in range(len(wanted))] and own != list(classes):
        note(f"{name} does not name its classes, so they are taken to be {', '.join(classes)}, in that order.")
        return list(range(len(own)))
    require(
        sorted(map(class_key, own)) == sorted(wanted),
        f"{name} predicts {_listed(own)}, but {task.name} needs {_listed(classes)}. "
        f"Fine-tune it on {task.trained_on if isinstance(task, ChallengeSet) else task.name} first.",
    )
    return [wanted.index(class_key(each)) for each in own]


def _listed(classes: Sequence[str]) -> str:
    return f"{len(classes):,} classes" if len(classes) > 10 else " or ".join(classes) or "a number"
