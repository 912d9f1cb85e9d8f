"""Parsing labels as people write them: class names in any letter case, and numbers with a decimal point or comma."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any
from unicodedata import normalize

import numpy as np

from prelingual.console import note
from prelingual.errors import InputError, require, suggestion

type LabelCells = Sequence[tuple[str, Any]]
"""For each label, its location (the file and line, for error messages) and its raw cell."""

NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?", re.IGNORECASE)
THOUSANDS_WITH_COMMAS = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")
THOUSANDS_WITH_POINTS = re.compile(r"[-+]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?")
MAY_BE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
DASHES = frozenset({"-", "\N{EN DASH}", "\N{EM DASH}"})
MISSING_MARKS = DASHES | {"-1"}
"""The labels that SNLI and GLUE give to a row that has no label."""
FORMATTED_NUMBER = re.compile(r"\W*\d[\d\s.,']*\W*")
"""Matches a number with a unit or separators, such as 50%, $3 or 1,234.5."""
MAX_CLASSES = 10_000
MAX_NUMBERED_CLASSES = 20
"""Whole-number labels are taken for classes if there are at most this many different ones."""
MAX_LISTED_CLASSES = 20
MAX_RATING = 10


def read_values(cells: LabelCells, bounds: tuple[float, float] | None = None) -> np.ndarray:
    """Parse the labels of a regression, and check that they lie within `bounds`."""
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
    class_of_text = _match_classes(cells, classes, numbered)
    for location, cell in cells:
        if str(cell) not in class_of_text:
            raise _unknown_class(location, cell, classes)
    return np.array([class_of_text[str(cell)] for _, cell in cells], float)


def find_unseen_classes(cells: LabelCells, classes: Sequence[str], numbered: bool) -> tuple[str, ...]:
    """Return the sorted names of the classes that a scored file has besides `classes`, and tell the user of them.

    There are none if the labels look like a mistake: if none of them is known, or if they are of another kind, such as
    numbers for named classes. `read_classes` then refuses them.
    """
    class_of_text = _match_classes(cells, classes, numbered)
    unseen = [(location, cell) for location, cell in cells if str(cell) not in class_of_text]
    kinds = set(map(_kind_of_label, classes))
    if not unseen or not class_of_text or any(_kind_of_label(cell) not in kinds for _, cell in unseen):
        return ()
    names = _class_names(unseen)
    note(
        f"{unseen[0][0]}: the model was not trained on the class {unseen[0][1]!r}. "
        f"Rows of such classes count as wrong: {len(unseen):,} of {len(cells):,} ({', '.join(names)[:80]})."
    )
    return names


def find_classes(cells: LabelCells, problem: str | None) -> tuple[str, ...]:
    """Return the sorted class names that occur in the labels, or nothing if the labels are regression targets.

    `problem` is the user's `--problem`.
    """
    if (problem or _guess_problem(cells)) == "regression":
        return ()
    names = _class_names(cells)
    require(len(names) >= 2, f"{cells[0][0]}: every label is {cells[0][1]!r}, and a task needs two classes or more.")
    require(len(names) <= MAX_CLASSES, f"The labels name {len(names):,} classes, and the limit is {MAX_CLASSES:,}.")
    if len(names) > len(set(map(_value_key, names))):
        return names
    # Unless that would merge two codes, a number is named in its shortest form.
    return tuple(name if parse_number(name) is None else _value_key(name) for name in names)


def find_missing_marks(labels: Iterable[Any]) -> frozenset[str]:
    """Return those of `MISSING_MARKS` that mean "no label" among these labels.

    A mark is a real label if it is one of only two, or part of a scale: + and -, or -1 and just two other numbers
    (except the codes 1 and 2), or any scale that has other negative numbers.
    """
    keys = set(map(_value_key, {str(label) for label in labels if not is_blank(label)}))
    others = keys - MISSING_MARKS
    numbers = {number for key in others if (number := parse_number(key)) is not None}
    marks = MISSING_MARKS - keys if len(keys) == 2 and len(others) == 1 else MISSING_MARKS
    if "+" in others:
        marks -= DASHES
    is_short_scale = "-1" in keys and len(numbers) == len(others) and len(numbers) in (1, 2) and numbers != {1, 2}
    if is_short_scale or min(numbers, default=0) < 0:
        marks -= {"-1"}
    return marks


def has_label(cells: LabelCells, marks: Iterable[str]) -> np.ndarray:
    """Return a mask of the cells that are neither blank nor one of the `marks`."""
    keys = set(map(_value_key, marks))
    missing = {text for text in {str(cell) for _, cell in cells} if _value_key(text) in keys}
    return np.array([not is_blank(cell) and str(cell) not in missing for _, cell in cells], bool)


def remove_thousands_marks(cell: Any, decimal_mark: str) -> Any:
    """Turn 1,234.5 into 1234.5 if `decimal_mark` is "point", and 1.234,5 into 1234,5 if it is "comma"."""
    pattern, mark = (THOUSANDS_WITH_COMMAS, ",") if decimal_mark == "point" else (THOUSANDS_WITH_POINTS, ".")
    return cell.replace(mark, "") if isinstance(cell, str) and pattern.fullmatch(cell.strip()) else cell


def require_clear_decimal_mark(cells: LabelCells) -> None:
    """Refuse labels such as 1,234 or 1.234, unless the other labels show that the mark is a decimal mark.

    One label whose mark cannot stand for thousands shows it. A point is also trusted unless the labels without one have
    a decimal comma, or are too large for ratings. So 3.800 beside 4 is a decimal, and 2.969 beside 453 is in doubt.
    """
    texts = [(location, cell.strip()) for location, cell in cells if isinstance(cell, str)]
    doubts_points = any(
        "," in text or abs(parse_number(text) or 0) > MAX_RATING for _, text in texts if "." not in text
    )
    for name, mark in [("comma", ","), ("point", ".")] if doubts_points else [("comma", ",")]:
        marked = [(location, text) for location, text in texts if mark in text]
        if marked and all(MAY_BE_THOUSANDS.fullmatch(text) for _, text in marked):
            location, text = marked[0]
            other = "point" if name == "comma" else "comma"
            raise InputError(
                f"{location}: the {name} in {text!r} may mark thousands or decimals. "
                f"Pass --decimal-mark {other} for thousands, or --decimal-mark {name} for decimals."
            )


def is_blank(cell: Any) -> bool:
    if isinstance(cell, str):
        return not cell.strip()
    return cell is None or cell != cell  # pandas leaves NaN for a missing value


def parse_number(cell: Any) -> float | None:
    """Return the finite number that a cell holds, or None if it holds anything else."""
    text = str(cell).strip().replace("\N{MINUS SIGN}", "-")
    value = float(text.replace(",", ".")) if NUMBER.fullmatch(text) else math.nan
    return value if math.isfinite(value) else None


def class_key(cell: Any) -> str:
    """Normalise a class name, so that `Positive.` matches `positive` and `1` matches `1.0`.

    Codes keep their zeros: `01` does not match `1`, and `1.10` does not match `1.1`.
    """
    text = normalize_text(str(cell))
    if parse_number(cell) is None:
        return text.removesuffix(".")
    whole, _, fraction = text.removeprefix("+").replace("\N{MINUS SIGN}", "-").replace(",", ".").partition(".")
    whole = f"{whole}0" if whole in ("", "-") else whole
    key = f"{whole}.{fraction}" if fraction.strip("0") else whole
    return "0" if key == "-0" else key


def normalize_text(text: str) -> str:
    """Remove differences of Unicode form, spacing and letter case."""
    return " ".join(normalize("NFKC", text).split()).casefold()


def _value_key(cell: Any) -> str:
    """The same as `class_key`, except that all the spellings of a number match."""
    value = parse_number(cell)
    return class_key(cell) if value is None else f"{value:.15g}"


def _class_names(cells: LabelCells) -> tuple[str, ...]:
    """Return the sorted classes of these labels. Each is named by its most common spelling."""
    names: dict[str, str] = {}
    for text, _ in Counter(" ".join(str(cell).split()) for _, cell in cells).most_common():
        names.setdefault(class_key(text), text if parse_number(text) is None else class_key(text))
    return tuple(names[key] for key in sorted(names, key=lambda key: (parse_number(key) or 0, key)))


def _match_classes(cells: LabelCells, classes: Sequence[str], numbered: bool) -> dict[str, int]:
    """Return the index into `classes` of each label that has one.

    A number also matches a class of the same value, unless that would merge two codes such as 01 and 1.
    """
    known = {str(number): number for number in range(len(classes))} if numbered else {}
    known |= {class_key(name): number for number, name in enumerate(classes)}
    keys = {text: class_key(text) for text in {str(cell) for _, cell in cells}}
    codes = _codes_of_equal_value(known).keys() | _codes_of_equal_value(keys.values()).keys()
    by_value = {_value_key(key): number for key, number in known.items() if _value_key(key) not in codes}
    found = {text: known.get(key, by_value.get(_value_key(text))) for text, key in keys.items()}
    return {text: number for text, number in found.items() if number is not None}


def _codes_of_equal_value(keys: Iterable[str]) -> dict[str, list[str]]:
    """Find the class keys that spell the same number in different ways, and group them by that number."""
    spellings: dict[str, list[str]] = {}
    for key in sorted(set(keys)):
        spellings.setdefault(_value_key(key), []).append(key)
    return {value: codes for value, codes in spellings.items() if len(codes) > 1}


def _kind_of_label(cell: Any) -> str:
    if isinstance(cell, list | dict):
        return "several labels"
    value = parse_number(cell)
    if value is None:
        return "word"
    return "fraction" if value % 1 else "whole number"


def _unknown_class(location: str, cell: Any, classes: Sequence[str]) -> InputError:
    listed = ", ".join(classes) if len(classes) <= MAX_LISTED_CLASSES else f"{classes[0]} to {classes[-1]}"
    hint = suggestion(str(cell), classes) if _kind_of_label(cell) == "word" else ""
    if _kind_of_label(cell) == "whole number" and set(map(_kind_of_label, classes)) == {"word"}:
        numbering = ", ".join(f"{number} is {name}" for number, name in enumerate(classes[:MAX_LISTED_CLASSES]))
        hint = (
            f" The labels are numbered, but the classes have names. For the model, {numbering}, and the file may "
            "number them in another order. Write each label as the name of its class."
        )
    return InputError(f"{location}: the label {cell!r} is not one of the classes ({listed}).{hint}")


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
    keys = set(map(class_key, {str(cell) for _, cell in cells}))
    distinct = len(keys)
    if words:
        require(
            distinct <= max(len(cells) / 2, MAX_NUMBERED_CLASSES),
            f"{cells[0][0]}: most labels occur once. Is this the right column? {advice}",
        )
        return "classification"
    if any(number % 1 for number in numbers if number):
        if codes := _codes_of_equal_value(keys):
            first, second, *_ = next(iter(codes.values()))
            location = next(location for location, cell in cells if class_key(cell) == second)
            doubt = f"{location}: the labels {first} and {second} may be two codes or one number."
            require(distinct > MAX_NUMBERED_CLASSES, f"{doubt} Pass --problem classification or --problem regression.")
            note(f"{doubt} They are read as numbers. {advice}")
        return "regression"
    require(
        distinct <= MAX_NUMBERED_CLASSES,
        f"The labels are {distinct:,} different whole numbers. Pass --problem classification or --problem regression.",
    )
    return "classification"
