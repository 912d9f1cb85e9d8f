"""Writing and reading a split's predictions as a CSV file, and describing the task that they are for."""

import csv
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from prelingual.datasets_scripts.tasks.base import Task, class_names
from prelingual.datasets_scripts.tasks.examples import Examples
from prelingual.datasets_scripts.tasks.symbols import Symbolic
from prelingual.files import escape_formula, open_text, write_csv
from prelingual.runs import Json


def predictions_file(split: str, prefix: str = "") -> str:
    """Return the name of a split's predictions file. `prefix` is the name of a baseline."""
    return f"{prefix}-predictions-{split}.csv" if prefix else f"predictions-{split}.csv"


def write_predictions(path: Path, task: Task, examples: Examples, predictions: np.ndarray) -> None:
    """Write each row's index, label and prediction.

    The classes of a custom task are written by name, and those of a built-in task by their numbers on the Hub.
    """
    named = [*task.parameters.get("classes", ()), *examples.unseen_classes]
    names: Sequence[object] = named or range(len(class_names(task)))

    def cell(value: float) -> object:
        if math.isnan(value):
            return ""
        return names[int(value)] if names else value

    rows = zip(
        examples.indices.tolist(), map(cell, examples.labels.tolist()), map(cell, predictions.tolist()), strict=True
    )
    write_csv(path, ("index", "label", "prediction"), rows)


def read_predictions(path: Path, classes: Sequence[str] = ()) -> tuple[np.ndarray, np.ndarray]:
    """Return the labels and predictions of the labelled rows. Give `classes` if the file has classes by name.

    A label that is none of the `classes` is one that the model was not trained on. It is numbered after them.
    """
    numbers = {escape_formula(name): number for number, name in enumerate(classes)}
    with open_text(path) as file:
        _, *rows = csv.reader(file)
    pairs: list[list[Any]] = [row[1:] for row in rows if row[1]]
    if classes:
        unseen = sorted({label for label, _ in pairs} - numbers.keys())
        label_numbers = numbers | {name: number for number, name in enumerate(unseen, len(classes))}
        pairs = [[label_numbers[label], numbers.get(prediction, prediction)] for label, prediction in pairs]
    labels, predictions = np.array(pairs, float).reshape(-1, 2).T
    return labels, predictions


def describe_task(task: Task, splits: Mapping[str, Examples]) -> Json:
    """Return the task's entry in a run's recipe: its identity, and the size and digest of each split."""
    described = {name: examples.describe() for name, examples in splits.items()}
    return {**task.identity, "symbolic": isinstance(task, Symbolic), "splits": described}
