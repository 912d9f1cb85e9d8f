"""The kinds of task. A task's class says what it is, and each kind has only the attributes that it needs.

Task                    splits of texts, and the metrics that score them
  LanguageModeling      running text, in language_modeling.py
  LabelledTask          rows with a label each, read from a table
    Classification      ChallengeSet and SymbolTask are kinds of it
    Regression          IntegerTask is a kind of it
    Generated           mixed into either, for rows that are drawn from a seed
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from prelingual.datasets_scripts.config import TaskConfig
from prelingual.datasets_scripts.readers.hub import HubDataset
from prelingual.datasets_scripts.readers.labels import Cells, is_blank, number_in, read_classes, read_values
from prelingual.datasets_scripts.readers.splits import SplitFiles, SplitSource, find_files, find_on_hub, spellings
from prelingual.datasets_scripts.readers.tables import Columns
from prelingual.datasets_scripts.tasks.examples import Draw, Examples, draw_at_random
from prelingual.datasets_scripts.tasks.relatives import keep_together
from prelingual.errors import InputError, require, unknown
from prelingual.names import Name
from prelingual.runs import Json

VALIDATION_SHARE = 0.1

type TableRows = list[tuple[str, list[Any]]]
"""Each row's file and line, for messages, and its cells with the label last."""


class Task:
    name: str
    summary: str
    folder: str
    """What the task's own folder is called inside `--data`."""
    hub: HubDataset | None = None
    rows: Mapping[str, int]
    """The size of each complete split."""
    typical_tokens: int
    """In a row, for estimates of time."""
    text_columns: Sequence[Sequence[str]] = (("sentence1",), ("sentence2",))
    """For each text of a row, the names that its column may have."""
    metrics: tuple[str, ...]
    """The first is the one that is reported, and that chooses learning rates."""
    scored: tuple[str, ...] = ("validation",)
    """The splits that fine-tuning ends by scoring. The first is the one that is reported."""
    selects_checkpoint = False
    """Whether the best checkpoint on `validation` is the one scored. That takes another split to report."""
    fits_one_file = False
    """Whether one file can give all its splits."""
    configs: tuple[str, ...] = ("default",)
    keys: tuple[str, ...] = ()
    """The attributes that `NAME,key=value` may set."""
    moved_rows = 0
    """Where the task makes its own validation split: how many rows it moved or dropped to keep relatives together.
    It is set once the training split has been loaded."""

    @classmethod
    def open(cls, name: Name, config: TaskConfig, classes: Sequence[str] | None) -> Task:
        """`classes` are those of a model that is to be scored. Only a task with no classes of its own uses them."""
        require(not config.problem, f"--problem is for custom, not {cls.name}.")
        texts = len(cls.text_columns)
        require(len(config.text_columns) in (0, texts), f"{cls.name} has {texts} text columns.")
        return cls(name, config)

    def __init__(self, name: Name, config: TaskConfig) -> None:
        self.data, self.config = config.data, name.config or self.configs[0]
        self._samples: dict[int | None, Examples] = {}
        if self.config not in self.configs:
            raise unknown(f"config of {self.name}", self.config, self.configs)
        vars(self).update(name.integers(self.keys))
        if config.text_columns:
            self.text_columns = [(column,) for column in config.text_columns]

    @classmethod
    def source(cls) -> str:
        """Where its rows come from without `--data`."""
        return cls.hub.name if cls.hub else "your own files"

    @property
    def is_local(self) -> bool:
        """Whether it loads with no network."""
        return bool(self.data and self.data.exists())

    @property
    def parameters(self) -> Json:
        """Besides its name and rows, what makes it this task."""
        return {key: getattr(self, key) for key in self.keys}

    @property
    def identity(self) -> Json:
        """Its part of a run's identity, besides its rows."""
        return {"name": self.name, **self.parameters}

    @property
    def has_phrases(self) -> bool:
        """Whether one labelled row can be part of another, as in SST-2."""
        return False

    @property
    def is_symmetric(self) -> bool:
        """Whether its rows are pairs whose label stays the same when the two texts are swapped."""
        return False

    def outline(self) -> Json:
        """What a card needs to know of it."""
        return {"texts": len(self.text_columns), "classes": list(classes_in(self))}

    def remark(self) -> str:
        """What had to be inferred from the user's files."""
        return ""

    def load(self, split: str) -> Examples:
        if split not in self.rows:
            raise unknown(f"split of {self.name}", split, self.rows)
        return self.read(split)

    def read(self, split: str) -> Examples:
        raise NotImplementedError

    def training_rows(self, train_rows: int | None) -> Examples:
        """The sample of the training split that `--train-rows` asks for. It is read once."""
        if train_rows not in self._samples:
            self._samples[train_rows] = self.load("train").at_most(train_rows)
        return self._samples[train_rows]

    def trial_split(self, train_rows: int | None, share: float) -> tuple[Examples, Examples]:
        """The rows that `finetune --train-rows R --holdout H` trains on, and those that it scores."""
        rows = self.training_rows(train_rows)
        sampled_from = self.load("train") if self.has_phrases and len(rows) == train_rows else None
        return rows.split(keep_together(rows, self.draw(rows, share), share, self.has_phrases, sampled_from))

    def run_splits(self, train_rows: int | None = None, holdout: float | None = None) -> dict[str, Examples]:
        """The splits that a run with these flags meets. With `holdout`, the reported ones are not even read."""
        if holdout:
            return dict(zip(("train", "holdout"), self.trial_split(train_rows, holdout), strict=True))
        train = {"train": self.training_rows(train_rows)} if "train" in self.rows else {}
        return train | {split: self.load(split) for split in self.scored}

    def draw(self, rows: Examples, share: float) -> Draw:
        return draw_at_random(rows, share)


class FileFormat(NamedTuple):
    """The quirks of a task's published files."""

    headless: Sequence[str] = ()
    """The columns of a file that has no header."""
    keep_quotes: bool = False
    """Whether quotes between tabs are text, even where they look like a spreadsheet's."""
    loose_names: bool = False
    """Whether a split's file may have other words in its name, as basic_train.tsv has."""


class LabelledTask(Task):
    label_column: Sequence[str] = ("label",)
    """The names that it may have."""
    file_format = FileFormat()

    def __init__(self, name: Name, config: TaskConfig) -> None:
        super().__init__(name, config)
        if config.label_column:
            self.label_column = (config.label_column,)

    @property
    def has_phrases(self) -> bool:
        return len(self.text_columns) == 1

    @property
    def is_symmetric(self) -> bool:
        return len(self.text_columns) == 2

    def labels(self, cells: Cells) -> np.ndarray:
        raise NotImplementedError

    def read(self, split: str) -> Examples:
        rows = self.table(self.source_of(split), labelled=not split.startswith("test"))
        labels = [(place, cells[-1]) for place, cells in rows]
        if split.startswith("test") and all(is_blank(cell) or number_in(cell) == -1 for _, cell in labels):
            return self.examples(rows, np.full(len(rows), np.nan))  # the answers are hidden
        return self.examples(rows, self.labels(labels))

    def examples(self, rows: TableRows, labels: np.ndarray) -> Examples:
        return Examples(self.texts(rows), labels)

    def validation_split(self, rows: Examples) -> tuple[Examples, Examples]:
        """The training and validation splits of a source that has only training rows."""
        draw = self.draw_validation(rows)
        held = keep_together(rows, draw, VALIDATION_SHARE, self.has_phrases)
        self.moved_rows = int(np.count_nonzero(held != draw.held))
        return rows.split(held)

    def draw_validation(self, rows: Examples) -> Draw:
        return self.draw(rows, VALIDATION_SHARE)

    def table(self, source: SplitSource, labelled: bool) -> TableRows:
        label, (headless, keep_quotes, _) = [self.label_column], self.file_format
        columns = Columns([*self.text_columns, *label * labelled], label * (not labelled), headless, keep_quotes)
        rows = list(source.read(columns))
        require(rows, f"{source} has no rows.")
        return rows

    def texts(self, rows: TableRows) -> list[tuple[str, ...]]:
        return [
            tuple(self.text(place, names[0], cell) for names, cell in zip(self.text_columns, cells, strict=False))
            for place, cells in rows
        ]

    def text(self, place: str, column: str, cell: Any) -> str:
        if not (isinstance(cell, str) and cell.strip()):
            raise InputError(f"{place}: {column} holds no text.")
        return cell.strip()

    def source_of(self, split: str) -> SplitSource:
        source, stem = self.find(split), self.stems(split)[0]
        if source is None and self.is_local:
            raise InputError(self.missing_file(stem))
        if source is None:
            raise InputError(f"{self.data or self.source()} has no split {split}.")
        return source

    def missing_file(self, stem: str) -> str:
        return f"No {stem}.tsv for {self.name} in {self.data}, nor in its {self.folder} or glue/{self.folder}."

    def find(self, split: str) -> SplitSource | None:
        data, stems = self.data, self.stems(split)
        if data is None:
            if self.hub is None:
                raise InputError(f"{self.name} is not on the Hub. Pass its files as --data.")
            return find_on_hub(self.hub, stems, f"Or pass --data with a folder that holds {self.folder}.")
        if data.is_file():
            return SplitFiles([data])
        if data.is_dir():
            below = (
                f"glue/{self.folder}",
                self.folder,
                f"{self.name}/{self.config}",
                self.name,
                self.config,
                "data",
                ".",
            )
            return find_files([data / name for name in below], stems, self.file_format.loose_names)
        if hub := HubDataset.parse(str(data)):
            hub = hub._replace(config=hub.config or self.config) if len(self.configs) > 1 else hub
            return find_on_hub(hub, stems, "Nor is it a file or folder here.")
        raise InputError(f"--data {data} does not exist.")

    def stems(self, split: str) -> list[str]:
        """What the split's file may be called, without its suffix."""
        return spellings(split)


class Classification(LabelledTask):
    classes: tuple[str, ...]
    """In the Hub's order."""
    metrics: tuple[str, ...] = ("accuracy",)

    def labels(self, cells: Cells) -> np.ndarray:
        return read_classes(cells, self.classes, numbered=True)


class Regression(LabelledTask):
    label_range: tuple[float, float] | None = None
    metrics: tuple[str, ...] = ("spearmanr", "pearson")

    def labels(self, cells: Cells) -> np.ndarray:
        return read_values(cells, self.label_range)


class ChallengeSet(Classification):
    """It has no training rows, and tests the models of another task."""

    trained_on: str


class Generated(LabelledTask):
    """Without `--data`, its rows are drawn from a seed. `build` writes them as a dataset."""

    version: str
    """Raise it whenever the same seed would give other rows."""
    seed = 0
    """Of the rows, not of a run: every arm and fine-tuning seed meets the same ones."""
    columns: str
    """A sentence for its dataset's card, on what `as_columns` gives."""

    @classmethod
    def source(cls) -> str:
        return "generated"

    @property
    def is_local(self) -> bool:
        return not self.data or self.data.exists()

    @property
    def identity(self) -> Json:
        """The first version is left out, as it is in stored runs."""
        return super().identity | ({"version": self.version} if self.version != "1.0.0" else {})

    def read(self, split: str) -> Examples:
        return super().read(split) if self.data else self.generate(split)

    def generate(self, split: str) -> Examples:
        raise NotImplementedError

    def as_columns(self, examples: Examples) -> dict[str, Any]:
        sides = zip(self.text_columns, zip(*examples.texts, strict=True), strict=True)
        return {**{names[0]: texts for names, texts in sides}, "label": examples.labels}

    @staticmethod
    def dependencies(words: list[str]) -> list[tuple[int, int]]:
        """For a picture of a row: the pairs of positions that belong together."""
        return []


def classes_in(task: Task) -> tuple[str, ...]:
    """Empty for a task that does not classify."""
    return task.classes if isinstance(task, Classification) else ()
