"""What a task is: texts, labels, a metric, and where they come from."""

from collections.abc import Mapping, Sequence
from typing import Any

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

TableRows = list[tuple[str, list[Any]]]
VALIDATION_SHARE = 0.1


class Task:
    name: str
    summary: str
    folder: str
    """What the task's own folder is called inside `--data`."""
    hub: HubDataset | None = None
    generated: bool = False
    version: str
    """Of a generated task, as are the next two. Raise it whenever the same seed would give other rows."""
    seed = 0
    """Of the rows, not of a run: every arm and fine-tuning seed meets the same ones."""
    columns: str
    """What `as_columns` gives, for a card."""
    rows: Mapping[str, int]
    """The size of each complete split."""
    scored: tuple[str, ...] = ("validation",)
    """The splits that fine-tuning ends by scoring. The first is the one that is reported."""
    selects: bool = False
    """Whether the best checkpoint on `validation` is the one scored, which takes another split to report."""
    models_language: bool = False
    """Whether its texts are to be predicted, in place of labels."""
    trained_on: str | None = None
    """For a challenge set: the task whose models it tests."""
    typical_tokens: int
    """In a row, for estimates of time."""
    classes: tuple[str, ...] = ()
    """In the Hub's order. None means regression."""
    label_range: tuple[float, float] | None = None
    metrics: tuple[str, ...] = ("accuracy",)
    """The first is the one that is reported, and that chooses learning rates."""
    text_columns: Sequence[Sequence[str]] = (("sentence1",), ("sentence2",))
    """For each text, the names that its column may have."""
    label_column: Sequence[str] = ("label",)
    headless: Sequence[str] = ()
    """The columns of a file that has no header."""
    ordered: bool = False
    """Whether a pair's label may change when its texts are swapped."""
    keep_quotes: bool = False
    symbolic: bool = False
    """Whether the texts are symbols, not words."""
    alphabet: tuple[str, ...] = ()
    """Of a symbolic task, unless its symbols are a language's own integers."""
    words_for: Mapping[str, str] = {}
    """What English calls a symbol, where that differs."""
    longest_row: int = 0
    """Of a task of integers, whose rows may not be cut, with the special tokens."""
    loose_file_names: bool = False
    keys: tuple[str, ...] = ()
    """The attributes that `NAME,key=value` may set."""
    configs: tuple[str, ...] = ("default",)
    moved_rows: int = 0
    """Where the task draws its own validation split: how many rows changed sides to keep relatives together.
    It is set once the training split has been loaded."""

    def __init__(self, name: Name, config: TaskConfig) -> None:
        self.data, self.config = config.data, name.config or self.configs[0]
        self._samples: dict[int | None, Examples] = {}
        if self.config not in self.configs:
            raise unknown(f"config of {self.name}", self.config, self.configs)
        vars(self).update(name.integers(self.keys))
        require(not config.problem or self.name == "custom", f"--problem is for custom, not {self.name}.")
        if config.text_columns:
            texts = len(self.text_columns)
            require(
                len(config.text_columns) == texts or self.name == "custom", f"{self.name} has {texts} text columns."
            )
            self.text_columns = [(column,) for column in config.text_columns]
        if config.label_column:
            self.label_column = (config.label_column,)

    @property
    def parameters(self) -> Json:
        """Besides its name and rows, what makes it this task."""
        return {key: getattr(self, key) for key in self.keys}

    @property
    def identity(self) -> Json:
        """Its part of a run's identity, besides its rows. The first version is left out, as in stored runs."""
        version = {"version": self.version} if self.generated and self.version != "1.0.0" else {}
        return {"name": self.name, **self.parameters, **version}

    def outline(self) -> Json:
        """What a card needs to know of it."""
        return {"texts": len(self.text_columns), "classes": list(self.classes)}

    def require_symmetric(self) -> None:
        require(
            len(self.text_columns) == 2 and not self.ordered,
            f"--both-orders needs pairs of texts whose order does not matter, which {self.name} does not have.",
        )

    def remark(self) -> str:
        """What had to be inferred from the user's files."""
        return ""

    @classmethod
    def source(cls) -> str:
        return "generated" if cls.generated else cls.hub.name if cls.hub else "your own files"

    @property
    def is_local(self) -> bool:
        """Whether it loads with no network."""
        return self.data.exists() if self.data else self.generated

    @property
    def has_phrases(self) -> bool:
        """Whether one labelled row can be part of another, as in SST-2."""
        return len(self.text_columns) == 1 and not (self.alphabet or self.models_language)

    def load(self, split: str) -> Examples:
        if split not in self.rows:
            raise unknown(f"split of {self.name}", split, self.rows)
        return self.read(split)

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

    def validation_split(self, rows: Examples) -> tuple[Examples, Examples]:
        """The training and validation splits of a source that has only training rows."""
        draw = self.draw_validation(rows)
        held = keep_together(rows, draw, VALIDATION_SHARE, self.has_phrases)
        self.moved_rows = int(np.count_nonzero(held != draw.held))
        return rows.split(held)

    def draw(self, rows: Examples, share: float) -> Draw:
        return draw_at_random(rows, share)

    def draw_validation(self, rows: Examples) -> Draw:
        return self.draw(rows, VALIDATION_SHARE)

    def read(self, split: str) -> Examples:
        rows = self.table(self.origin(split), labelled=not split.startswith("test"))
        labels = [(place, cells[-1]) for place, cells in rows]
        if split.startswith("test") and all(is_blank(cell) or number_in(cell) == -1 for _, cell in labels):
            return self.examples(rows, np.full(len(rows), np.nan))  # the answers are hidden
        return self.examples(rows, self.labels(labels))

    def examples(self, rows: TableRows, labels: np.ndarray) -> Examples:
        return Examples(self.texts(rows), labels)

    @staticmethod
    def dependencies(words: list[str]) -> list[tuple[int, int]]:
        """For a picture of a generated row: the pairs of places that belong together."""
        return []

    def as_columns(self, examples: Examples) -> dict[str, Any]:
        """For `build`."""
        sides = zip(self.text_columns, zip(*examples.texts, strict=True), strict=True)
        return {**{names[0]: texts for names, texts in sides}, "label": examples.labels}

    def table(self, origin: SplitSource, labelled: bool) -> TableRows:
        """Rows whose last cell is the label."""
        label = [self.label_column]
        columns = Columns(
            [*self.text_columns, *label * labelled], label * (not labelled), self.headless, self.keep_quotes
        )
        rows = list(origin.read(columns))
        require(rows, f"{origin} has no rows.")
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

    def labels(self, cells: Cells) -> np.ndarray:
        return (
            read_classes(cells, self.classes, numbered=True) if self.classes else read_values(cells, self.label_range)
        )

    def origin(self, split: str) -> SplitSource:
        origin, stem = self.find(split), self.stems(split)[0]
        if origin is None and self.is_local:
            file, below = (f"{stem} file", "") if self.symbolic else (f"{stem}.tsv", f" or glue/{self.folder}")
            raise InputError(f"No {file} for {self.name} in {self.data}, nor in its {self.folder}{below}.")
        if origin is None:
            raise InputError(f"{self.data or self.source()} has no split {split}.")
        return origin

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
                "glue/" + self.folder,
                self.folder,
                f"{self.name}/{self.config}",
                self.name,
                self.config,
                "data",
                ".",
            )
            return find_files([data / name for name in below], stems, self.loose_file_names)
        if hub := HubDataset.parse(str(data)):
            hub = hub._replace(config=hub.config or self.config) if len(self.configs) > 1 else hub
            return find_on_hub(hub, stems, "Nor is it a file or folder here.")
        raise InputError(f"--data {data} does not exist.")

    def stems(self, split: str) -> list[str]:
        return spellings(split)
