"""The task `custom`: the user's own classification or regression data, with one text or a pair in each row."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from prelingual.datasets_scripts.config import TaskConfig
from prelingual.datasets_scripts.readers.labels import LabelCells, find_classes, is_blank, read_classes
from prelingual.datasets_scripts.readers.splits import SplitSource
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
        labelled = [(location, cells[-1]) for location, cells in rows if not is_blank(cells[-1])]
        require(labelled, f"{source} has no labels in its column {reader._label_name}.")
        with_columns = replace(config, text_columns=reader._text_names, label_column=reader._label_name)
        task = create(with_columns, find_classes(labelled, config.problem))
        task._make_splits(rows)
        return task

    def __init__(self, name: Name, config: TaskConfig) -> None:
        super().__init__(name, config)
        require(self.data, "custom needs --data: a file, a folder with train and dev files, or a Hub dataset.")
        require(len(config.text_columns) <= 2, "--text-columns takes one name, or two for a pair.")
        self._text_names = config.text_columns
        self._label_name = config.label_column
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
        return self._examples(self._read_rows(self.require_split(split), labelled=bool(self._label_name)))

    def read(self, split: str) -> Examples:
        return self._splits[split]

    def choose_holdout(self, rows: Examples, share: float) -> Holdout:
        return digest_holdout(rows, share)

    def _make_splits(self, rows: TableRows) -> None:
        """Make the splits from the training file's rows. Those without a label form a split of their own."""
        everything = self._examples(rows)
        known = ~np.isnan(everything.labels)
        splits = {"train": everything.take(np.flatnonzero(known))}
        if not (self.data and self.data.is_file()):
            for split in ("validation", "test"):
                if found := self.find_split(split):
                    splits[split] = self._examples(self._read_rows(found, labelled=split != "test"))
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
        return self.read_table(source, labelled)

    def parse_text(self, location: str, column: str, cell: object) -> str:
        if type(cell) is int:  # JSON may leave a text such as 1984 unquoted
            cell = str(cell)
        return super().parse_text(location, column, cell)

    def _examples(self, rows: TableRows) -> Examples:
        """Parse rows, giving NaN to those that have no label."""
        known = [index for index, (_, cells) in enumerate(rows) if not is_blank(cells[-1])]
        labels = np.full(len(rows), np.nan)
        labels[known] = self.parse_labels([(rows[index][0], rows[index][1][-1]) for index in known])
        return Examples(self.parse_texts(rows), labels)


class CustomClassification(Custom, Classification):
    def __init__(self, name: Name, config: TaskConfig, classes: Sequence[str]) -> None:
        super().__init__(name, config)
        self.classes = tuple(classes)

    def parse_labels(self, cells: LabelCells) -> np.ndarray:
        return read_classes(cells, self.classes, numbered=False)


class CustomRegression(Custom, Regression):
    metrics = Regression.metrics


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
