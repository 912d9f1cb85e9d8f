"""Parsing labels as people write them: class names in any letter case, and numbers with a decimal point or comma."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any
from unicodedata import normalize

import numpy as np

from prelingual.errors import InputError, require, suggestion

type LabelCells = Sequence[tuple[str, Any]]
"""For each label, its location (the file and line, for error messages) and its raw cell."""

NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?", re.IGNORECASE)
MAY_BE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
FORMATTED_NUMBER = re.compile(r"\W*\d[\d\s.,']*\W*")
"""Matches a number with a unit or separators, such as 50%, $3 or 1,234.5."""
MAX_CLASSES = 10_000
MAX_NUMBERED_CLASSES = 20
"""Whole-number labels are taken for classes if there are at most this many different ones."""
MAX_LISTED_CLASSES = 20


def read_values(cells: LabelCells, bounds: tuple[float, float] | None = None) -> np.ndarray:
    """Parse the labels of a regression, and check that they lie within `bounds`.

    A label such as `1,234` is ambiguous. Its comma is read as a decimal comma if there are bounds, or if another label
    has a comma that cannot mark thousands. Otherwise it is refused.
    """
    commas = [(location, cell) for location, cell in cells if "," in str(cell)]
    if commas and not bounds and all(MAY_BE_THOUSANDS.fullmatch(str(cell).strip()) for _, cell in commas):
        location, cell = commas[0]
        raise InputError(
            f"{location}: the comma in {cell!r} may mark thousands or decimals. Save the labels with points."
        )
    low, high = bounds or (-math.inf, math.inf)
    values = []
    for location, cell in cells:
        value = parse_number(cell)
        if value is None or not low <= value <= high:
            wanted = f" from {low:g} to {high:g}" if bounds else ""
            raise InputError(f"{location}: the label {cell!r} is not a number{wanted}.")
        values.append(round(value, 6) if bounds else value)  # the Hub stores float32, and must agree with the files
    return np.array(values, float)


def read_classes(cells: LabelCells, classes: Sequence[str], numbered: bool) -> np.ndarray:
    """Convert labels to indices into `classes`. With `numbered`, a label may be the index itself, as in GLUE."""
    known = {str(number): number for number in range(len(classes))} if numbered else {}
    known |= {class_key(name): number for number, name in enumerate(classes)}
    class_of_text = {text: known.get(class_key(text)) for text in {str(cell) for _, cell in cells}}
    for location, cell in cells:
        if class_of_text[str(cell)] is None:
            listed = ", ".join(classes) if len(classes) <= MAX_LISTED_CLASSES else f"{classes[0]} to {classes[-1]}"
            hint = "" if parse_number(cell) is not None else suggestion(str(cell), classes)
            raise InputError(f"{location}: the label {cell!r} is not one of the classes ({listed}).{hint}")
    return np.array([class_of_text[str(cell)] for _, cell in cells], float)


def find_classes(cells: LabelCells, problem: str | None) -> tuple[str, ...]:
    """Return the sorted class names that occur in the labels, or nothing if the labels are regression targets.

    `problem` is the user's `--problem`. Each class is named by its most common spelling.
    """
    if (problem or _guess_problem(cells)) == "regression":
        return ()
    names: dict[str, str] = {}
    for text, _ in Counter(" ".join(str(cell).split()) for _, cell in cells).most_common():
        names.setdefault(class_key(text), text if parse_number(text) is None else class_key(text))
    require(len(names) >= 2, f"{cells[0][0]}: every label is {cells[0][1]!r}, and a task needs two classes or more.")
    require(len(names) <= MAX_CLASSES, f"The labels name {len(names):,} classes, and the limit is {MAX_CLASSES:,}.")
    return tuple(names[key] for key in sorted(names, key=lambda key: (parse_number(key) or 0, key)))


def is_blank(cell: Any) -> bool:
    return cell is None or cell != cell or not str(cell).strip()  # pandas leaves NaN for a missing value


def parse_number(cell: Any) -> float | None:
    """Return the finite number that a cell holds, or None if it holds anything else."""
    text = str(cell).strip().replace("\N{MINUS SIGN}", "-")
    value = float(text.replace(",", ".")) if NUMBER.fullmatch(text) else math.nan
    return value if math.isfinite(value) else None


def class_key(cell: Any) -> str:
    """Normalise a class name, so that `Positive.` matches `positive` and `1` matches `1.0`."""
    value = parse_number(cell)
    return normalize_text(str(cell)).removesuffix(".") if value is None else f"{value:.15g}"


def normalize_text(text: str) -> str:
    """Remove differences of Unicode form, spacing and letter case."""
    return " ".join(normalize("NFKC", text).split()).casefold()


def _guess_problem(cells: LabelCells) -> str:
    """Decide between "classification" and "regression", or ask for `--problem` if the labels do not settle it."""
    advice = "If the labels are classes, pass --problem classification."
    numbers = [parse_number(cell) for _, cell in cells]
    words = [(location, cell) for (location, cell), number in zip(cells, numbers, strict=True) if number is None]
    for location, cell in words:
        require(not isinstance(cell, list | dict), f"{location}: a row takes one label, not {cell!r}.")
        require(
            not FORMATTED_NUMBER.fullmatch(str(cell)),
            f"{location}: write the label {cell!r} as a plain number. {advice}",
        )
    if words and len(words) < len(cells):
        minority = (
            words if 2 * len(words) <= len(cells) else [cell for cell in cells if parse_number(cell[1]) is not None]
        )
        raise InputError(
            f"{minority[0][0]}: the label {minority[0][1]!r} is unlike the others: the labels mix words and numbers. "
            f"{advice}"
        )
    distinct = len({class_key(cell) for _, cell in cells})
    if words:
        require(
            distinct <= max(len(cells) / 2, MAX_NUMBERED_CLASSES),
            f"{cells[0][0]}: most labels occur once. Is this the right column? {advice}",
        )
        return "classification"
    if any(number % 1 for number in numbers if number):
        return "regression"
    require(
        distinct <= MAX_NUMBERED_CLASSES,
        f"The labels are {distinct:,} different whole numbers. Pass --problem classification or --problem regression.",
    )
    return "classification"
