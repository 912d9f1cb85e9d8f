"""Classification and regression heads: their config entries, their loss, and which class each output stands for."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor
from torch.nn import functional as F

from prelingual.console import note
from prelingual.datasets_scripts.readers.labels import class_key
from prelingual.datasets_scripts.tasks.base import ChallengeSet, Task, class_names
from prelingual.errors import require
from prelingual.runs import Json


def head_settings(classes: Sequence[str]) -> Json:
    """Return the config entries of a head for these classes, or of a regression head if there are none."""
    names = classes or ["score"]
    return {
        "problem_type": "single_label_classification" if classes else "regression",
        "id2label": dict(enumerate(names)),
        "label2id": {name: number for number, name in enumerate(names)},
    }


def per_target_losses(logits: Tensor, labels: Tensor) -> Tensor:
    """Return each target's squared error if the labels are floats, and its cross-entropy otherwise."""
    if labels.is_floating_point():
        return F.mse_loss(logits.float().squeeze(1), labels, reduction="none")
    return F.cross_entropy(logits.float(), labels, reduction="none")


def classes_of(config: Any) -> list[str]:
    """Return the names of a model's classes in the order of its outputs. A regression model has none."""
    return [config.id2label[number] for number in range(config.num_labels)] if config.num_labels > 1 else []


def head_order(config: Any, task: Task, name: str) -> list[int]:
    """Return the task's class number for each output of the model called `name`.

    Classes are matched by name, because models from different sources number MNLI's classes differently.
    """
    classes = class_names(task)
    model_classes = classes_of(config)
    wanted = [class_key(each) for each in classes]
    if model_classes == [f"LABEL_{number}" for number in range(len(wanted))] and model_classes != list(classes):
        note(f"{name} does not name its classes, so they are taken to be {', '.join(classes)}, in that order.")
        return list(range(len(model_classes)))
    require(
        sorted(map(class_key, model_classes)) == sorted(wanted),
        f"{name} predicts {_describe_classes(model_classes)}, but {task.name} needs {_describe_classes(classes)}. "
        f"Fine-tune it on {task.trained_on if isinstance(task, ChallengeSet) else task.name} first.",
    )
    return [wanted.index(class_key(each)) for each in model_classes]


def _describe_classes(classes: Sequence[str]) -> str:
    if len(classes) > 10:
        return f"{len(classes):,} classes"
    return " or ".join(classes) or "a number"
