"""Labels as people write them: names in any letter case, and numbers with a decimal point or comma."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any
from unicodedata import normalize

import numpy as np

from prelingual.errors import InputError, require, suggestion

Cells = Sequence[tuple[str, Any]]
"""Each label's place, for messages, and its cell."""

NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?", re.IGNORECASE)
MAY_BE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
FORMATTED_NUMBER = re.compile(r"\W*\d[\d\s.,']*\W*")
"""Such as 50%, $3 or 1,234.5."""
MAX_CLASSES = 10_000
MAX_NUMBERED_CLASSES = 20


def is_blank(cell: Any) -> bool:
    return cell is None or cell != cell or not str(cell).strip()  # pandas leaves NaN for a missing value


def number_in(cell: Any) -> float | None:
    text = str(cell).strip().replace("\N{MINUS SIGN}", "-")
    value = float(text.replace(",", ".")) if NUMBER.fullmatch(text) else math.nan
    return value if math.isfinite(value) else None


def class_key(cell: Any) -> str:
    """The same for `Positive.` and `positive`, and for `1` and `1.0`."""
    value = number_in(cell)
    return plain(str(cell)).removesuffix(".") if value is None else f"{value:.15g}"


def plain(text: str) -> str:
    """Without the differences that a reader would not see, or would not count."""
    return " ".join(normalize("NFKC", text).split()).casefold()


def read_values(cells: Cells, bounds: tuple[float, float] | None = None) -> np.ndarray:
    """Without bounds, which would settle it, `1,234` is read only if another comma is plainly a decimal one."""
    commas = [(place, cell) for place, cell in cells if "," in str(cell)]
    if commas and not bounds and all(MAY_BE_THOUSANDS.fullmatch(str(cell).strip()) for _, cell in commas):
        place, cell = commas[0]
        raise InputError(f"{place}: the comma in {cell!r} may mark thousands or decimals. Save the labels with points.")
    low, high = bounds or (-math.inf, math.inf)
    values = []
    for place, cell in cells:
        value = number_in(cell)
        if value is None or not low <= value <= high:
            wanted = f" from {low:g} to {high:g}" if bounds else ""
            raise InputError(f"{place}: the label {cell!r} is not a number{wanted}.")
        values.append(round(value, 6) if bounds else value)  # the Hub stores float32, and must agree with the files
    return np.array(values, float)


def read_classes(cells: Cells, classes: Sequence[str], numbered: bool) -> np.ndarray:
    """With `numbered`, a class may also be given by its number, as in GLUE."""
    known = {str(number): number for number in range(len(classes) * numbered)}
    known |= {class_key(name): number for number, name in enumerate(classes)}
    spelt = {text: known.get(class_key(text)) for text in {str(cell) for _, cell in cells}}
    for place, cell in cells:
        if spelt[str(cell)] is None:
            listed = ", ".join(classes) if len(classes) <= 20 else f"{classes[0]} to {classes[-1]}"
            near = "" if number_in(cell) is not None else suggestion(str(cell), classes)
            raise InputError(f"{place}: the label {cell!r} is not one of the classes ({listed}).{near}")
    return np.array([spelt[str(cell)] for _, cell in cells], float)


def find_classes(cells: Cells, problem: str | None) -> tuple[str, ...]:
    """The classes that these labels name, in order. There are none if they are values to regress on."""
    if (problem or _guess_problem(cells)) == "regression":
        return ()
    names: dict[str, str] = {}
    for text, _ in Counter(" ".join(str(cell).split()) for _, cell in cells).most_common():
        names.setdefault(class_key(text), text if number_in(text) is None else class_key(text))
    require(len(names) >= 2, f"{cells[0][0]}: every label is {cells[0][1]!r}, and a task needs two classes or more.")
    require(len(names) <= MAX_CLASSES, f"The labels name {len(names):,} classes, and the limit is {MAX_CLASSES:,}.")
    return tuple(names[key] for key in sorted(names, key=lambda key: (number_in(key) or 0, key)))


def _guess_problem(cells: Cells) -> str:
    advice = "If the labels are classes, pass --problem classification."
    numbers = [number_in(cell) for _, cell in cells]
    words = [(place, cell) for (place, cell), number in zip(cells, numbers, strict=True) if number is None]
    for place, cell in words:
        require(not isinstance(cell, list | dict), f"{place}: a row takes one label, not {cell!r}.")
        require(
            not FORMATTED_NUMBER.fullmatch(str(cell)), f"{place}: write the label {cell!r} as a plain number. {advice}"
        )
    if words and len(words) < len(cells):
        odd = words if 2 * len(words) <= len(cells) else [cell for cell in cells if number_in(cell[1]) is not None]
        raise InputError(
            f"{odd[0][0]}: the label {odd[0][1]!r} is unlike the others, which mix words and numbers. {advice}"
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
