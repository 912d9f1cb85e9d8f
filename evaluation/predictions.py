"""A split's predictions on disk, and the scores that follow from them."""

import csv
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from prelingual.datasets_scripts.tasks.base import Task, classes_in
from prelingual.datasets_scripts.tasks.examples import Examples
from prelingual.datasets_scripts.tasks.symbols import Symbolic
from prelingual.files import escape_formula, open_text, write_csv
from prelingual.runs import Json


def predictions_file(split: str, prefix: str = "") -> str:
    return f"{prefix and prefix + '-'}predictions-{split}.csv"


def write_predictions(path: Path, task: Task, examples: Examples, predictions: np.ndarray) -> None:
    """The user's own classes go by name, and a built-in task's by the Hub's numbers."""
    names: Sequence[object] = task.parameters.get("classes") or range(len(classes_in(task)))

    def cells(values: np.ndarray) -> list[object]:
        return ["" if value != value else names[int(value)] if names else value for value in values.tolist()]

    rows = zip(examples.indices.tolist(), cells(examples.labels), cells(predictions), strict=True)
    write_csv(path, ("index", "label", "prediction"), rows)


def read_predictions(path: Path, classes: Sequence[str] = ()) -> tuple[np.ndarray, np.ndarray]:
    """The labels and predictions of the rows that have a label. `classes` are the names that the file uses, if any."""
    numbers = {escape_formula(name): number for number, name in enumerate(classes)}
    with open_text(path) as file:
        _, *rows = csv.reader(file)
    pairs = [[numbers.get(cell, cell) for cell in row[1:]] for row in rows if row[1]]
    labels, predictions = np.array(pairs, float).reshape(-1, 2).T
    return labels, predictions


def describe_task(task: Task, splits: Mapping[str, Examples]) -> Json:
    described = {name: examples.describe() for name, examples in splits.items()}
    return {**task.identity, "symbolic": isinstance(task, Symbolic), "splits": described}
