"""Classification and regression heads: their config entries, their loss, and which class each output stands for."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from prelingual.console import note
from prelingual.datasets_scripts.readers.labels import class_key
from prelingual.datasets_scripts.tasks.base import ChallengeSet, Task, class_names
from prelingual.errors import InputError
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
    classes, model_classes = class_names(task), classes_of(config)
    order = _match_classes(model_classes, classes, name)
    if order is None:
        raise InputError(
            f"{name} predicts {_describe_classes(model_classes)}, but {task.name} needs {_describe_classes(classes)}. "
            f"Fine-tune it on {task.trained_on if isinstance(task, ChallengeSet) else task.name} first."
        )
    return order


def kept_head_order(config: Any, task: Task, name: str) -> list[int] | None:
    """Like `head_order`, but for fine-tuning. Return None if the task needs a new output layer."""
    classes, model_classes = class_names(task), classes_of(config)
    order = _match_classes(model_classes, classes, name)
    if order is not None:
        return order
    if list(classes) == [str(number) for number in range(len(model_classes))]:
        note(f"{task.name} numbers its classes, so they are taken to be {', '.join(model_classes)}, as in {name}.")
        return list(range(len(classes)))
    note(
        f"{name} predicts {_describe_classes(model_classes)}, but {task.name} needs {_describe_classes(classes)}, "
        "so it gets a new output layer."
    )
    return None


@torch.no_grad()
def fit_output_layer(model: Any, order: Sequence[int] | None, initialised: Sequence[str]) -> None:
    """Move each output of a stored head to its place in `order`, or draw the output layer anew if that is None.

    `initialised` names the weights that were not loaded. An output layer among them is new already.
    """
    name, layer = next(
        (name, module)
        for name, module in reversed(list(model.named_modules()))
        if isinstance(module, nn.Linear) and module.out_features == model.config.num_labels
    )
    if f"{name}.weight" in initialised:
        return
    if order is None:
        layer.reset_parameters()
    elif order:  # a regression has no classes to order
        for parameter in layer.parameters():
            parameter[list(order)] = parameter.clone()


def _match_classes(model_classes: Sequence[str], classes: Sequence[str], name: str) -> list[int] | None:
    """Return the index in `classes` of each of the model's classes, or None if the two have different classes."""
    if sorted(model_classes) == sorted(classes):
        return [classes.index(each) for each in model_classes]
    if list(model_classes) == [f"LABEL_{number}" for number in range(len(classes))]:
        note(f"{name} does not name its classes, so they are taken to be {', '.join(classes)}, in that order.")
        return list(range(len(classes)))
    wanted, keys = [class_key(each) for each in classes], [class_key(each) for each in model_classes]
    matches = sorted(keys) == sorted(set(wanted)) and len(keys) == len(wanted)
    return [wanted.index(key) for key in keys] if matches else None


def _describe_classes(classes: Sequence[str]) -> str:
    if len(classes) > 10:
        return f"{len(classes):,} classes"
    return " or ".join(classes) or "a number"
