"""The base classes of tasks. A task's class says what kind it is, and each kind has only the attributes that it needs.

Task                    splits of texts, and the metrics that score them
  LanguageModeling      running text, in language_modeling.py
  Diagnostic            test sets for a language model, in diagnostics.py
  LabelledTask          rows with a label each, read from a table
    Classification      ChallengeSet and SymbolTask are kinds of it
    Regression          IntegerTask is a kind of it
    Generated           mixed into either, for rows that are drawn from a seed
      Skill             a prompt and the answer to generate, in skills.py
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from prelingual.console import note
from prelingual.datasets_scripts.config import TaskConfig
from prelingual.datasets_scripts.readers.hub import HubDataset
from prelingual.datasets_scripts.readers.labels import (
    MISSING_MARKS,
    LabelCells,
    has_label,
    is_blank,
    read_classes,
    read_values,
)
from prelingual.datasets_scripts.readers.splits import (
    OTHER_DEV_NAMES,
    SplitFiles,
    SplitSource,
    find_dev_file,
    find_files,
    find_on_hub,
    split_aliases,
    unused_beside,
)
from prelingual.datasets_scripts.readers.tables import Columns
from prelingual.datasets_scripts.tasks.examples import Examples, Holdout, random_holdout
from prelingual.datasets_scripts.tasks.relatives import keep_relatives_together
from prelingual.errors import InputError, require, unknown
from prelingual.names import Name
from prelingual.runs import Json

VALIDATION_SHARE = 0.1
MAX_LISTED_FILES = 20

type TableRows = list[tuple[str, list[Any]]]
"""Each row's location (the file and line, for error messages) and its cells, with the label last."""


class Task:
    """A dataset to fine-tune and score on. Subclasses set the class attributes and implement `read`."""

    name: str
    summary: str
    """A sentence or two that describe the task, for `prelingual tasks` and for cards."""
    folder: str
    """The name of the task's folder inside `--data`."""
    hub: HubDataset | None = None
    """The Hub dataset that is loaded when there is no `--data`."""
    rows: Mapping[str, int]
    """The number of rows in each complete split."""
    typical_tokens: int
    """The typical number of tokens in a row, used to estimate running time."""
    text_columns: Sequence[Sequence[str]] = (("sentence1",), ("sentence2",))
    """For each text of a row, the names that its column may have."""
    metrics: tuple[str, ...]
    """The metrics to compute. The first is the headline score, and is used to choose learning rates."""
    scorers: Mapping[str, str] = frozendict()
    """The function in `evaluation/metrics.py` that computes a metric, if it has another name."""
    scored: tuple[str, ...] = ("validation",)
    """The splits that are scored after fine-tuning. The first gives the headline score."""
    selects_checkpoint = False
    """Whether to score the checkpoint that is best on `validation`. If so, the task needs another split to report."""
    accepts_single_file = False
    """Whether all the splits can be made from a single `--data` file."""
    configs: tuple[str, ...] = ("default",)
    """The variants that `NAME:CONFIG` may choose. The first is the default."""
    keys: tuple[str, ...] = ()
    """The attributes that `NAME,key=value` may set."""
    moved_rows = 0
    """How many rows were moved or dropped so that no copy of a validation row is trained on.

    It applies to tasks that make their own validation split, and is set once the training split has been loaded.
    """

    @classmethod
    def open(cls, name: Name, config: TaskConfig, classes: Sequence[str] | None) -> Task:
        """Check the flags and create the task.

        `classes` are the class names of the model being scored, if any. Only a task without fixed classes uses them.
        """
        require(not config.problem, f"--problem is for custom, not {cls.name}.")
        require(config.missing_label is None, f"--missing-label is for custom, not {cls.name}.")
        require(not config.decimal_mark, f"--decimal-mark is for custom, not {cls.name}.")
        texts = len(cls.text_columns)
        require(len(config.text_columns) in (0, texts), f"{cls.name} has {texts} text columns.")
        return cls(name, config)

    def __init__(self, name: Name, config: TaskConfig) -> None:
        self.data = config.data
        self.config = name.config or self.configs[0]
        self._samples: dict[int | None, Examples] = {}
        if self.config not in self.configs:
            raise unknown(f"config of {self.name}", self.config, self.configs)
        vars(self).update(name.integers(self.keys))
        if config.text_columns:
            self.text_columns = [(column,) for column in config.text_columns]

    @classmethod
    def source(cls) -> str:
        """Say where the rows come from when there is no `--data`."""
        return cls.hub.name if cls.hub else "your own files"

    @property
    def is_local(self) -> bool:
        """Whether the task loads without the network."""
        return bool(self.data and self.data.exists())

    @property
    def parameters(self) -> Json:
        """The settings that define the task, besides its name and its rows."""
        return {key: getattr(self, key) for key in self.keys}

    @property
    def identity(self) -> Json:
        """What the task contributes to a run's identity, besides the digests of its rows."""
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
        """Return what a model card needs to know: the number of texts in a row, and the class names."""
        return {"texts": len(self.text_columns), "classes": list(class_names(self))}

    def remark(self) -> str:
        """Return a sentence that tells the user what was inferred from their files, if anything was."""
        return ""

    def load(self, split: str) -> Examples:
        """Check that the split exists, and return its rows."""
        if split not in self.rows:
            raise unknown(f"split of {self.name}", split, self.rows)
        return self.read(split)

    def read(self, split: str) -> Examples:
        raise NotImplementedError

    def training_rows(self, train_rows: int | None) -> Examples:
        """Return the sample of the training split that `--train-rows` asks for. The result is cached."""
        if train_rows not in self._samples:
            self._samples[train_rows] = self.load("train").at_most(train_rows)
        return self._samples[train_rows]

    def holdout_split(self, train_rows: int | None, share: float) -> tuple[Examples, Examples]:
        """Return the rows that `finetune --train-rows R --holdout H` trains on, and those that it holds out."""
        rows = self.training_rows(train_rows)
        sampled_from = self.load("train") if self.has_phrases and len(rows) == train_rows else None
        initial = self.choose_holdout(rows, share)
        return rows.split(keep_relatives_together(rows, initial, share, self.has_phrases, sampled_from))

    def run_splits(self, train_rows: int | None = None, holdout: float | None = None) -> dict[str, Examples]:
        """Return every split that a run with these flags uses. With `holdout`, the reported splits are never read."""
        if holdout:
            return dict(zip(("train", "holdout"), self.holdout_split(train_rows, holdout), strict=True))
        train = {"train": self.training_rows(train_rows)} if "train" in self.rows else {}
        return train | {split: self.load(split) for split in self.scored}

    def choose_holdout(self, rows: Examples, share: float) -> Holdout:
        """Make the initial choice of rows to hold out, before related rows are moved to the same side."""
        return random_holdout(rows, share)


class FileFormat(NamedTuple):
    """The quirks of a task's published files."""

    default_header: Sequence[str] = ()
    """The column names to assume if a file has no header line."""
    keep_quotes: bool = False
    """Whether quotes in a TSV file are always part of the text, even where they look like a spreadsheet's quoting."""
    loose_names: bool = False
    """Whether a split's file may have other words in its name, as basic_train.tsv has."""


class LabelledTask(Task):
    """A task whose rows each have a label, read from a table in local files or on the Hub."""

    label_column: Sequence[str] = ("label",)
    """The names that the label column may have."""
    file_format = FileFormat()
    makes_validation_split = False
    """Whether training rows are held out for validation if the source has no validation split."""

    def __init__(self, name: Name, config: TaskConfig) -> None:
        super().__init__(name, config)
        self._notes: set[str] = set()
        if config.label_column:
            self.label_column = (config.label_column,)

    @property
    def has_phrases(self) -> bool:
        return len(self.text_columns) == 1

    @property
    def is_symmetric(self) -> bool:
        return len(self.text_columns) == 2

    def parse_labels(self, cells: LabelCells, unseen_classes: Sequence[str]) -> np.ndarray:
        raise NotImplementedError

    def read(self, split: str) -> Examples:
        source = self.require_split(split)
        is_test = split.startswith("test")
        examples = self.parse_rows(self.read_table(source, labelled=not is_test), MISSING_MARKS)
        only_predicted = is_test or (split != "train" and self.data and self.data.is_file())
        require(only_predicted or len(examples.labelled()), f"{source} has no labels.")
        if split == "train" and self.data and self.data.is_dir():
            self.note_unused(self.rows)
        guides_training = split == "train" or (split == "validation" and self.selects_checkpoint)
        return examples.labelled() if guides_training else examples

    def parse_rows(self, rows: TableRows, missing_marks: Iterable[str]) -> Examples:
        """Parse a table's rows. Those with an empty text are left out, and those without a label get NaN."""
        indices = self.rows_with_text(rows)
        rows = [rows[index] for index in indices]
        cells = [(location, row[-1]) for location, row in rows]
        known = has_label(cells, missing_marks)
        labels = np.full(len(rows), np.nan)
        labelled = list(compress(cells, known))
        unseen_classes = self.unseen_classes(labelled)
        labels[known] = self.parse_labels(labelled, unseen_classes)
        if not known.all():
            self.note_once(self.describe_unlabelled(list(compress(cells, ~known)), len(cells)))
        return replace(self.make_examples(rows, labels), source_indices=indices, unseen_classes=unseen_classes)

    def rows_with_text(self, rows: TableRows) -> np.ndarray:
        """Return the indices of the rows that have no empty text, and tell the user of the others."""
        is_empty = np.array([any(map(self.is_empty_text, cells[:-1])) for _, cells in rows])
        if is_empty.any():
            location = rows[is_empty.argmax()][0]
            require(not is_empty.all(), f"{location}: a text is empty, as in every other row. Is it the right column?")
            self.note_once(f"{location}: a text is empty. Such rows are left out: {is_empty.sum():,} of {len(rows):,}.")
        return np.flatnonzero(~is_empty)

    def is_empty_text(self, cell: Any) -> bool:
        return is_blank(cell)

    def unseen_classes(self, cells: LabelCells) -> tuple[str, ...]:
        """Return the classes that these labels add to the task's own. A task with fixed classes accepts none."""
        return ()

    def describe_unlabelled(self, cells: LabelCells, total: int) -> str:
        location, cell = next(((location, cell) for location, cell in cells if not is_blank(cell)), cells[0])
        cause = "the row has no label" if is_blank(cell) else f"the label {cell!r} is taken to mean no label"
        return f"{location}: {cause}. Such rows are neither trained on nor scored: {len(cells):,} of {total:,}."

    def note_once(self, message: str) -> None:
        """Print a note, unless an earlier read of the same split did."""
        if message not in self._notes:
            self._notes.add(message)
            note(message)

    def note_unused(self, splits: Iterable[str]) -> None:
        """Name the files in the task's folder, or the splits of its Hub dataset, that are none of these splits."""
        sources = [source for split in splits if (source := self.find_split(split))]
        if unused := unused_beside(sources, self.own_folders()):
            more = f" and {len(unused) - MAX_LISTED_FILES:,} more" if len(unused) > MAX_LISTED_FILES else ""
            self.note_once(f"Not used from {self.data}: {', '.join(unused[:MAX_LISTED_FILES])}{more}.")

    def own_folders(self) -> list[Path]:
        """Return the folders in `--data` that hold this task's files, and no other task's."""
        train = self.find_split("train")
        return [train.paths[0].parent] if isinstance(train, SplitFiles) else []

    def make_examples(self, rows: TableRows, labels: np.ndarray) -> Examples:
        return Examples(self.parse_texts(rows), labels)

    def validation_split(self, rows: Examples) -> tuple[Examples, Examples]:
        """Divide the rows into training and validation splits, for a source that has no validation split."""
        initial = self.choose_validation(rows)
        held = keep_relatives_together(rows, initial, VALIDATION_SHARE, self.has_phrases)
        self.moved_rows = int(np.count_nonzero(held != initial.held))
        return rows.split(held)

    def choose_validation(self, rows: Examples) -> Holdout:
        return self.choose_holdout(rows, VALIDATION_SHARE)

    def read_table(self, source: SplitSource, labelled: bool) -> TableRows:
        """Read the text and label cells. Unless `labelled` is true, the label column may be missing."""
        if labelled:
            needed, optional = [*self.text_columns, self.label_column], []
        else:
            needed, optional = [*self.text_columns], [self.label_column]
        columns = Columns(needed, optional, self.file_format.default_header, self.file_format.keep_quotes)
        rows = list(source.read(columns))
        require(rows, f"{source} has no rows.")
        return rows

    def parse_texts(self, rows: TableRows) -> list[tuple[str, ...]]:
        return [
            tuple(
                self.parse_text(location, names[0], cell) for names, cell in zip(self.text_columns, cells, strict=False)
            )
            for location, cells in rows
        ]

    def parse_text(self, location: str, column: str, cell: Any) -> str:
        if not (isinstance(cell, str) and cell.strip()):
            raise InputError(f"{location}: {column} holds no text.")
        return cell.strip()

    def require_split(self, split: str) -> SplitSource:
        """Return the source of a split, or raise an error that says where it was looked for."""
        source = self.find_split(split)
        if source is None and self.is_local:
            raise InputError(self.missing_file_message(self.file_stems(split)[0]))
        if source is None:
            raise InputError(f"{self.data or self.source()} has no split {split}.")
        return source

    def missing_file_message(self, stem: str) -> str:
        return f"No {stem}.tsv for {self.name} in {self.data}, nor in its {self.folder} or glue/{self.folder}."

    def find_split(self, split: str) -> SplitSource | None:
        """Look for a split in `--data` (a file, a folder or a Hub id), or else in the task's own Hub dataset."""
        data, file_stems = self.data, self.file_stems(split)
        replaceable = split == "validation" and self.makes_validation_split
        if data is None:
            if self.hub is None:
                raise InputError(f"{self.name} is not on the Hub. Pass its files as --data.")
            return find_on_hub(self.hub, file_stems, f"Or pass --data with a folder that holds {self.folder}.")
        if data.is_file():
            return SplitFiles([data])
        if data.is_dir():
            subfolders = (
                f"glue/{self.folder}",
                self.folder,
                f"{self.name}/{self.config}",
                self.name,
                self.config,
                "data",
                ".",
            )
            found = find_files([data / name for name in subfolders], file_stems, self.file_format.loose_names)
            return find_dev_file(self.own_folders()) if replaceable and not found else found
        if hub := HubDataset.parse(str(data)):
            if len(self.configs) > 1 and not hub.config:
                hub = hub._replace(config=self.config)
            names = [*file_stems, *OTHER_DEV_NAMES] if replaceable else file_stems
            return find_on_hub(hub, names, "It is not a local file or folder either.")
        raise InputError(f"--data {data} does not exist.")

    def file_stems(self, split: str) -> list[str]:
        """Return the names that the split's file may have, without the suffix."""
        return split_aliases(split)


class Classification(LabelledTask):
    classes: tuple[str, ...]
    """The class names, in the order of the dataset on the Hub."""
    metrics: tuple[str, ...] = ("accuracy",)

    def parse_labels(self, cells: LabelCells, unseen_classes: Sequence[str]) -> np.ndarray:
        return read_classes(cells, self.classes, numbered=True)


class Regression(LabelledTask):
    label_range: tuple[float, float] | None = None
    metrics: tuple[str, ...] = ("spearmanr", "pearson")

    def parse_labels(self, cells: LabelCells, unseen_classes: Sequence[str]) -> np.ndarray:
        return read_values(cells, self.label_range)


class ChallengeSet(Classification):
    """A test set with no training rows. It scores models that were fine-tuned on the task `trained_on`."""

    trained_on: str


class Generated(LabelledTask):
    """A task whose rows are generated from a seed unless `--data` is given. `build` writes them as a dataset."""

    version: str
    """The version of the generator. Raise it whenever the same seed would give different rows."""
    seed = 0
    """The seed of the rows. It is separate from a run's seed, so every arm and run sees the same rows."""
    columns: str
    """A sentence for the dataset card that describes the columns from `as_columns`."""

    @classmethod
    def source(cls) -> str:
        return "generated"

    @property
    def is_local(self) -> bool:
        return not self.data or self.data.exists()

    @property
    def identity(self) -> Json:
        """The identity includes the version, except for 1.0.0, which stored runs do not record."""
        if self.version == "1.0.0":
            return super().identity
        return super().identity | {"version": self.version}

    def read(self, split: str) -> Examples:
        return super().read(split) if self.data else self.generate(split)

    def generate(self, split: str) -> Examples:
        raise NotImplementedError

    def as_columns(self, examples: Examples) -> dict[str, Any]:
        """Convert rows to the columns of the dataset that `build` writes."""
        columns = zip(self.text_columns, zip(*examples.texts, strict=True), strict=True)
        return {**{names[0]: texts for names, texts in columns}, "label": examples.labels}

    @staticmethod
    def dependencies(words: list[str]) -> list[tuple[int, int]]:
        """Return the pairs of positions in a row that belong together. A card's picture joins them with arcs."""
        return []


def class_names(task: Task) -> tuple[str, ...]:
    """Return the task's class names, or an empty tuple if it is not a classification task."""
    return task.classes if isinstance(task, Classification) else ()
