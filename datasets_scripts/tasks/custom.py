"""The task `custom`: the user's own classification or regression data, with one text or a pair in each row."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, compress
from pathlib import Path

import numpy as np

from prelingual.datasets_scripts.config import TaskConfig
from prelingual.datasets_scripts.readers.labels import (
    MISSING_MARKS,
    LabelCells,
    class_key,
    find_classes,
    find_missing_marks,
    find_unseen_classes,
    has_label,
    is_blank,
    parse_number,
    read_classes,
    remove_thousands_marks,
    require_clear_decimal_mark,
)
from prelingual.datasets_scripts.readers.splits import DEV_FILE, SplitSource, list_data
from prelingual.datasets_scripts.readers.tables import Columns, column_key
from prelingual.datasets_scripts.tasks.base import (
    Classification,
    LabelledTask,
    Regression,
    TableRows,
    Task,
    class_names,
)
from prelingual.datasets_scripts.tasks.examples import Examples, Holdout, digest_holdout
from prelingual.errors import InputError, require
from prelingual.names import Name
from prelingual.runs import Json

# The usual names of columns. The first of each list wins if a file has several.
PAIR_COLUMNS = [
    ("sentence1", "sentence2"),
    ("text1", "text2"),
    ("text_a", "text_b"),
    ("sentence_a", "sentence_b"),
    ("text", "text_pair"),
    ("premise", "hypothesis"),
    ("question1", "question2"),
    ("question", "sentence"),
]
TEXT_COLUMNS = [
    (name,) for name in ("text", "sentence", "review", "content", "document", "comment", "tweet", "message")
]
LABEL_COLUMNS = [
    (name,) for name in ("label", "labels", "gold_label", "target", "class", "category", "sentiment", "score", "rating")
]
UNLABELLED = "unlabelled"


class Custom(LabelledTask):
    """The labels decide the kind of task, so `open` returns a `CustomClassification` or a `CustomRegression`."""

    name = folder = "custom"
    summary = "Your own classification or regression on one text or a pair: CSV, TSV, JSON Lines, Parquet or a Hub id."
    metrics: tuple[str, ...] = ("accuracy", "macro_f1", "matthews_correlation")
    typical_tokens = 50
    accepts_single_file = True
    makes_validation_split = True

    @classmethod
    def open(cls, name: Name, config: TaskConfig, classes: Sequence[str] | None) -> Task:
        """Infer the columns and the classes from the training file, and make the splits.

        If a fine-tuned model's `classes` are given (empty for a regression), they define the task, and the files are
        only read to be scored.
        """

        def create(config: TaskConfig, classes: Sequence[str]) -> Custom:
            return CustomClassification(name, config, classes) if classes else CustomRegression(name, config)

        if classes is not None:
            return create(config, classes)
        reader = Custom(name, config)
        source = reader.require_split("train")
        rows = reader._read_rows(source, labelled=True)
        cells = reader._label_cells(rows)
        marks = reader._missing_marks(cells)
        labelled = list(compress(cells, has_label(cells, marks)))
        require(labelled, f"{source} has no labels in its column {reader._label_name}.")
        if not (config.problem or config.decimal_mark):
            require_clear_decimal_mark(labelled)
        with_columns = replace(config, text_columns=reader._text_names, label_column=reader._label_name)
        task = create(with_columns, find_classes(labelled, config.problem))
        task._notes = reader._notes
        task._make_splits(rows, marks)
        return task

    def __init__(self, name: Name, config: TaskConfig) -> None:
        super().__init__(name, config)
        require(self.data, "custom needs --data: a file, a folder with train and dev files, or a Hub dataset.")
        require(len(config.text_columns) <= 2, "--text-columns takes one name, or two for a pair.")
        self._text_names = config.text_columns
        self._label_name = config.label_column
        self._missing_label = config.missing_label
        self._decimal_mark = config.decimal_mark
        self._splits: dict[str, Examples] = {}

    @property
    def parameters(self) -> Json:
        return self.outline()

    def remark(self) -> str:
        classes = class_names(self)
        target = f"{len(classes):,} classes ({', '.join(classes)[:80]})" if classes else "a number"
        return f"From {' and '.join(self._text_names)} it predicts {self._label_name}: {target}."

    def load(self, split: str) -> Examples:
        if self._splits:
            return super().load(split)
        rows = self._read_rows(self.require_split(split), labelled=bool(self._label_name))
        if not self._is_single_file:
            self.note_unused([split])
        return self._parse_scored_rows(rows, self._missing_marks(self._label_cells(rows)), split)

    def read(self, split: str) -> Examples:
        return self._splits[split]

    def choose_holdout(self, rows: Examples, share: float) -> Holdout:
        return digest_holdout(rows, share)

    def own_folders(self) -> list[Path]:
        return [self.data, *super().own_folders()] if self.data else []

    def describe_unlabelled(self, cells: LabelCells, total: int) -> str:
        is_guess = self._missing_label is None and not all(is_blank(cell) for _, cell in cells)
        advice = ' If it is a real label, pass --missing-label "".' if is_guess else ""
        return super().describe_unlabelled(cells, total) + advice

    @property
    def _is_single_file(self) -> bool:
        return bool(self.data and self.data.is_file())

    def _label_cells(self, rows: TableRows) -> LabelCells:
        return [(rows[index][0], rows[index][1][-1]) for index in self.rows_with_text(rows)]

    def _missing_marks(self, cells: LabelCells) -> frozenset[str]:
        """Return the labels that mean "no label". The user's flag decides, or else the classes, or else the cells."""
        if self._missing_label is not None:
            return frozenset({self._missing_label})
        if classes := class_names(self):
            return MISSING_MARKS - set(map(class_key, classes))
        return find_missing_marks(cell for _, cell in cells)

    def _parse_scored_rows(self, rows: TableRows, marks: frozenset[str], split: str) -> Examples:
        """Parse a file that is not trained on. A test set with -1 in every row has hidden labels, on any scale."""
        is_hidden = split == "test" and all(is_blank(cells[-1]) or parse_number(cells[-1]) == -1 for _, cells in rows)
        return self.parse_rows(rows, marks | {"-1"} if is_hidden and self._missing_label != "" else marks)

    def _note_dev_file_beside(self) -> None:
        """Tell a user who passed train.csv alone that the dev file beside it is not read."""
        if self.data and self.data.name.lower().startswith("train"):
            for path in list_data([self.data.parent]):
                if DEV_FILE.fullmatch(path.name):
                    self.note_once(f"{path} is not used. To score it, pass its folder as --data.")

    def _make_splits(self, rows: TableRows, marks: frozenset[str]) -> None:
        """Make the splits from the training file's rows. Those without a label form a split of their own."""
        everything = self.parse_rows(rows, marks)
        known = ~np.isnan(everything.labels)
        splits = {"train": everything.labelled()}
        if self._is_single_file:
            self._note_dev_file_beside()
        else:
            for split in ("validation", "test"):
                if found := self.find_split(split):
                    scored_rows = self._read_rows(found, labelled=split != "test")
                    splits[split] = self._parse_scored_rows(scored_rows, marks, split)
            self.note_unused(splits)
        if "validation" not in splits:
            splits["train"], splits["validation"] = self.validation_split(splits["train"])
        if not known.all():
            splits[UNLABELLED] = everything.take(np.flatnonzero(~known))
        self.scored = tuple(split for split in ("validation", "test", UNLABELLED) if split in splits)
        self._splits = splits
        self.rows = {split: len(examples) for split, examples in splits.items()}

    def _read_rows(self, source: SplitSource, labelled: bool) -> TableRows:
        """Read a split. The columns that are chosen for the first file are used for all later files."""
        likely_texts = self._text_names or chain(*PAIR_COLUMNS, *TEXT_COLUMNS)
        likely_labels = [self._label_name] if self._label_name else chain(*LABEL_COLUMNS)
        header = source.header(Columns.named(*likely_texts, *likely_labels))
        require(header, f"{source} is empty.")
        if not self._text_names:
            self._text_names = _choose_columns(source, header, "--text-columns", PAIR_COLUMNS, needed=False)
        if not self._text_names:
            self._text_names = _choose_columns(source, header, "--text-columns", TEXT_COLUMNS, needed=True)
        if not self._label_name:
            [self._label_name] = _choose_columns(source, header, "--label-column", LABEL_COLUMNS, labelled) or ["label"]
        require(
            column_key(self._label_name) not in map(column_key, self._text_names),
            f"{self._label_name} cannot be both text and label.",
        )
        self.text_columns = [(name,) for name in self._text_names]
        self.label_column = (self._label_name,)
        rows = self.read_table(source, labelled)
        if self._decimal_mark:
            for _, cells in rows:
                cells[-1] = remove_thousands_marks(cells[-1], self._decimal_mark)
        return rows

    def parse_text(self, location: str, column: str, cell: object) -> str:
        if type(cell) is int:  # JSON may leave a text such as 1984 unquoted
            cell = str(cell)
        return super().parse_text(location, column, cell)


class CustomClassification(Custom, Classification):
    def __init__(self, name: Name, config: TaskConfig, classes: Sequence[str]) -> None:
        super().__init__(name, config)
        self.classes = tuple(classes)
        # `transformers` gives these names to classes that have only numbers.
        self._numbered = self.classes == tuple(f"LABEL_{number}" for number in range(len(classes)))

    def unseen_classes(self, cells: LabelCells) -> tuple[str, ...]:
        return find_unseen_classes(cells, self.classes, self._numbered)

    def parse_labels(self, cells: LabelCells, unseen_classes: Sequence[str]) -> np.ndarray:
        return read_classes(cells, (*self.classes, *unseen_classes), self._numbered)


class CustomRegression(Custom, Regression):
    metrics = Regression.metrics

    def parse_labels(self, cells: LabelCells, unseen_classes: Sequence[str]) -> np.ndarray:
        if not self._decimal_mark:
            require_clear_decimal_mark(cells)
        return super().parse_labels(cells, unseen_classes)


def _choose_columns(
    source: SplitSource, header: list[str], flag: str, usual: Sequence[tuple[str, ...]], needed: bool
) -> tuple[str, ...]:
    """Return the entry of `usual` whose columns are in the header, or an empty tuple if there is none.

    The first entry wins over the others. If two of the others match, the user must choose with `flag`.
    """
    present = set(map(column_key, header))
    found = [names for names in usual if present.issuperset(map(column_key, names))]
    columns = f"Its columns: {', '.join(header)[:300]}."
    require(found or not needed, f"{source} has no column {usual[0][0]!r} or the like. Name it with {flag}. {columns}")
    if len(found) > 1 and found[0] != usual[0]:
        raise InputError(f"{source} has both {found[0][0]!r} and {found[1][0]!r}. Choose with {flag}.")
    return found[0] if found else ()
