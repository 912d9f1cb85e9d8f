"""The user's own classification or regression, on one text or a pair."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from prelingual.datasets_scripts.config import TaskConfig
from prelingual.datasets_scripts.readers.labels import Cells, find_classes, is_blank, read_classes
from prelingual.datasets_scripts.readers.splits import SplitSource
from prelingual.datasets_scripts.readers.tables import Columns, key_of
from prelingual.datasets_scripts.tasks.base import Classification, LabelledTask, Regression, TableRows, Task, classes_in
from prelingual.datasets_scripts.tasks.examples import Draw, Examples, draw_by_digest
from prelingual.errors import InputError, require
from prelingual.names import Name
from prelingual.runs import Json

PAIRS = [
    ("sentence1", "sentence2"),
    ("text1", "text2"),
    ("text_a", "text_b"),
    ("sentence_a", "sentence_b"),
    ("text", "text_pair"),
    ("premise", "hypothesis"),
    ("question1", "question2"),
    ("question", "sentence"),
]
SINGLES = [(name,) for name in ("text", "sentence", "review", "content", "document", "comment", "tweet", "message")]
LABELS = [
    (name,) for name in ("label", "labels", "gold_label", "target", "class", "category", "sentiment", "score", "rating")
]
UNLABELLED = "unlabelled"


class Custom(LabelledTask):
    """Its labels decide its kind, so `open` returns a `CustomClassification` or a `CustomRegression`."""

    name = folder = "custom"
    summary = "Your own classification or regression on one text or a pair: CSV, TSV, JSON Lines, Parquet or a Hub id."
    metrics: tuple[str, ...] = ("accuracy", "macro_f1", "matthews_correlation")
    typical_tokens = 50
    fits_one_file = True

    @classmethod
    def open(cls, name: Name, config: TaskConfig, classes: Sequence[str] | None) -> Task:
        """Given a trained model's classes, the files are only there to be scored. Otherwise they define the task."""

        def of_kind(config: TaskConfig, classes: Sequence[str]) -> Custom:
            return CustomClassification(name, config, classes) if classes else CustomRegression(name, config)

        if classes is not None:
            return of_kind(config, classes)
        reader = Custom(name, config)
        source = reader.source_of("train")
        rows = reader._rows(source, labelled=True)
        labelled = [(place, cells[-1]) for place, cells in rows if not is_blank(cells[-1])]
        require(labelled, f"{source} has no labels in its column {reader._label}.")
        with_columns = replace(config, text_columns=reader._texts, label_column=reader._label)
        task = of_kind(with_columns, find_classes(labelled, config.problem))
        task._make_splits(rows)
        return task

    def __init__(self, name: Name, config: TaskConfig) -> None:
        super().__init__(name, config)
        require(self.data, "custom needs --data: a file, a folder with train and dev files, or a Hub dataset.")
        require(len(config.text_columns) <= 2, "--text-columns takes one name, or two for a pair.")
        self._texts, self._label = config.text_columns, config.label_column
        self._splits: dict[str, Examples] = {}

    @property
    def parameters(self) -> Json:
        return self.outline()

    def remark(self) -> str:
        classes = classes_in(self)
        target = f"{len(classes):,} classes ({', '.join(classes)[:80]})" if classes else "a number"
        return f"From {' and '.join(self._texts)} it predicts {self._label}: {target}."

    def load(self, split: str) -> Examples:
        if self._splits:
            return super().load(split)
        return self._examples(self._rows(self.source_of(split), labelled=bool(self._label)))

    def read(self, split: str) -> Examples:
        return self._splits[split]

    def draw(self, rows: Examples, share: float) -> Draw:
        return draw_by_digest(rows, share)

    def _make_splits(self, rows: TableRows) -> None:
        everything = self._examples(rows)
        known = ~np.isnan(everything.labels)
        splits = {"train": everything.take(np.flatnonzero(known))}
        for split in () if self.data and self.data.is_file() else ("validation", "test"):
            if found := self.find(split):
                splits[split] = self._examples(self._rows(found, labelled=split != "test"))
        if "validation" not in splits:
            splits["train"], splits["validation"] = self.validation_split(splits["train"])
        if not known.all():
            splits[UNLABELLED] = everything.take(np.flatnonzero(~known))
        self.scored = tuple(split for split in ("validation", "test", UNLABELLED) if split in splits)
        self._splits, self.rows = splits, {split: len(examples) for split, examples in splits.items()}

    def _rows(self, origin: SplitSource, labelled: bool) -> TableRows:
        """The first file settles the columns of the others."""
        likely = [*(self._texts or chain(*PAIRS, *SINGLES)), *([self._label] if self._label else chain(*LABELS))]
        header = origin.header(Columns.named(*likely))
        require(header, f"{origin} is empty.")
        if not self._texts:
            self._texts = _choose(origin, header, "--text-columns", PAIRS, needed=False)
            self._texts = self._texts or _choose(origin, header, "--text-columns", SINGLES, needed=True)
        if not self._label:
            [self._label] = _choose(origin, header, "--label-column", LABELS, labelled) or ["label"]
        require(key_of(self._label) not in map(key_of, self._texts), f"{self._label} cannot be both text and label.")
        self.text_columns, self.label_column = [(name,) for name in self._texts], (self._label,)
        return self.table(origin, labelled)

    def text(self, place: str, column: str, cell: object) -> str:
        return super().text(place, column, str(cell) if type(cell) is int else cell)  # JSON may leave 1984 unquoted

    def _examples(self, rows: TableRows) -> Examples:
        known = [index for index, (_, cells) in enumerate(rows) if not is_blank(cells[-1])]
        labels = np.full(len(rows), np.nan)
        labels[known] = self.labels([(rows[index][0], rows[index][1][-1]) for index in known])
        return Examples(self.texts(rows), labels)


class CustomClassification(Custom, Classification):
    def __init__(self, name: Name, config: TaskConfig, classes: Sequence[str]) -> None:
        super().__init__(name, config)
        self.classes = tuple(classes)

    def labels(self, cells: Cells) -> np.ndarray:
        return read_classes(cells, self.classes, numbered=False)


class CustomRegression(Custom, Regression):
    metrics = Regression.metrics


def _choose(
    origin: SplitSource, header: list[str], flag: str, usual: Sequence[tuple[str, ...]], needed: bool
) -> tuple[str, ...]:
    """The most usual name wins over the others. Between two of those, only the user can choose."""
    present = set(map(key_of, header))
    found = [names for names in usual if present.issuperset(map(key_of, names))]
    columns = f"Its columns: {', '.join(header)[:300]}."
    require(found or not needed, f"{origin} has no column {usual[0][0]!r} or the like. Name it with {flag}. {columns}")
    if len(found) > 1 and found[0] != usual[0]:
        raise InputError(f"{origin} has both {found[0][0]!r} and {found[1][0]!r}. Choose with {flag}.")
    return found[0] if found else ()
