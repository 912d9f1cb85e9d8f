"""Recognising a table that has no header, and telling its texts from its labels."""

import re
from collections.abc import Sequence

type Rows = Sequence[Sequence[str]]
"""The first rows of a table. All have the same number of cells."""

NUMBER = re.compile(r"[-+]?\d*[.,]?\d+")
LONGEST_ID = 40


def starts_with_data(rows: Rows) -> bool:
    """Whether the first row is plainly data: it has a label like those below it, and a text as long as theirs."""
    columns = list(zip(*rows, strict=True))
    has_label = any(cells[0] and (cells[0] in cells[1:] or all(map(NUMBER.fullmatch, cells))) for cells in columns)
    texts = [cells for cells in columns if _holds_texts(cells[1:])]
    return has_label and any(2 * len(cells[0]) >= min(map(len, filter(None, cells[1:]))) for cells in texts)


def could_be_data(row: Sequence[str]) -> bool:
    """Whether a row has a number or a text, which a header seldom has."""
    return any(NUMBER.fullmatch(cell) or _is_text(cell) for cell in row)


def find_label_column(rows: Rows) -> int | None:
    """Return the position of the labels if the table plainly holds them and one or two texts, and nothing else."""
    columns = list(zip(*rows, strict=True))
    labels = [position for position, cells in enumerate(columns) if _holds_labels(cells)]
    if len(columns) == 2 and len(labels) == 2:  # texts can repeat too, but less than labels do
        labels = [min(labels, key=lambda position: len(set(columns[position])))]
    if len(labels) != 1 or len(columns) not in (2, 3):
        return None
    others = columns[: labels[0]] + columns[labels[0] + 1 :]
    return labels[0] if all(map(_holds_texts, others)) else None


def _holds_labels(cells: Sequence[str]) -> bool:
    """Whether a column holds classes, which repeat, or decimal numbers. Distinct whole numbers may be ids."""
    are_decimals = all(map(NUMBER.fullmatch, cells)) and any("." in cell or "," in cell for cell in cells)
    return are_decimals or 1 < len(set(cells)) <= max(2, len(cells) / 2)


def _holds_texts(cells: Sequence[str]) -> bool:
    return 2 * sum(map(_is_text, cells)) > len(cells)


def _is_text(cell: str) -> bool:
    """Whether a cell has words, unlike an id or a date. Many scripts other than Latin put no spaces between words."""
    return any(map(str.isalpha, cell)) and (" " in cell or not cell.isascii() or len(cell) > LONGEST_ID)
