"""The configs of the data commands. Each field is a flag, and its docstring is the flag's help text."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Annotated, Literal

from tyro.conf import Positional, arg

from prelingual.errors import require, require_range
from prelingual.seeds import MAX_SEED

PAPER_TOKENS = 100_000_000
PAPER_VOCAB_SIZE = 30_000
MAX_TOKENS = 100_000_000_000
MAX_VOCAB_SIZE = 1_000_000

LanguageName = Annotated[Positional[str], arg(metavar="LANG")]


@dataclass(frozen=True)
class LanguagesConfig:
    """List the built-in languages, with their configs and rules."""


@dataclass(frozen=True)
class TasksConfig:
    """List the fine-tuning tasks, with their metrics and sources."""


@dataclass(frozen=True, kw_only=True)
class TaskConfig:
    """The flags that select a task and its data, shared by every command that reads a task."""

    task: str
    """The name of the task. `prelingual tasks` lists them."""
    data: Path | None = None
    """The task's folder or file, or a Hub dataset as ORG/NAME[:CONFIG]. By default, the task's usual source."""
    text_columns: tuple[str, ...] = ()
    """The column that holds the text, or the two columns of a text pair, if their names are not the usual ones."""
    label_column: str | None = None
    """The column that holds the labels, if its name is not a usual one."""
    problem: Literal["classification", "regression"] | None = None
    """Whether the custom task is classification or regression, if its labels could be either."""
    missing_label: str | None = None
    """The label that marks a row of the custom task as having none. By default it is - or -1, unless that is part of
    the labels' scale. With "", only an empty cell does.
    """
    decimal_mark: Literal["point", "comma"] | None = None
    """The decimal mark of the custom task's labels, if a label such as 1.234 is in doubt. The other marks thousands."""


@dataclass(frozen=True)
class SampleConfig:
    """Print the first training rows of a language."""

    language: LanguageName
    """NAME[:CONFIG][,key=value...], where NAME is a built-in language, FILE.py, a built folder, or text:PATH."""
    rows: int = 5
    """How many rows to print."""
    seed: int = 0
    """The random seed from which the rows are generated."""
    reference: Path | None = None
    """Take the vocabulary and token frequencies from this folder, made by `prelingual reference`. By default, tokens
    follow the built-in Zipf law.
    """

    def __post_init__(self) -> None:
        require_range("--rows", self.rows, 1, 1_000_000)
        require_range("--seed", self.seed, 0, MAX_SEED)


@dataclass(frozen=True)
class InspectConfig(SampleConfig):
    """Show a language's rows with arcs between dependent tokens, its token frequencies, arc lengths and entropy."""

    rows: int = 2
    """How many rows to show."""
    out: Path | None = None
    """Also save the plot (language.svg) and the statistics (result.json) in this folder."""
    overwrite: bool = False
    """Replace the results that are already in --out."""

    def __post_init__(self) -> None:
        require_range("--rows", self.rows, 1, 50)
        super().__post_init__()


@dataclass(frozen=True, kw_only=True)
class ReferenceConfig:
    """Make a reference from natural text: a tokenizer with ids in order of frequency, and token counts."""

    out: Path
    """The folder in which to save the reference."""
    corpus: str | None = None
    """The text to learn from: a file or folder (.txt, .txt.gz, .csv, .tsv, .jsonl, .parquet), or a Hub dataset."""
    config: str | None = None
    """The config to read, if --corpus is a Hub dataset."""
    column: tuple[str, ...] = ("text",)
    """The columns that hold the text, if --corpus is a table."""
    task: str | None = None
    """Learn from this task's training text, instead of from --corpus."""
    data: Path | None = None
    """The folder or file with the data of --task. By default it is downloaded from the Hub."""
    text_columns: tuple[str, ...] = ()
    """The text column or columns of --task, as in `prelingual finetune`."""
    label_column: str | None = None
    """The label column of --task, as in `prelingual finetune`."""
    problem: Literal["classification", "regression"] | None = None
    """Whether --task is classification or regression, as in `prelingual finetune`."""
    missing_label: str | None = None
    """The label that marks a row of --task as having none, as in `prelingual finetune`."""
    decimal_mark: Literal["point", "comma"] | None = None
    """The decimal mark of the labels of --task, as in `prelingual finetune`."""
    tokens: int | None = None
    """Stop reading after this many words."""
    vocab_size: int = PAPER_VOCAB_SIZE
    """The size of the tokenizer's vocabulary, including the 5 special tokens. A small text may yield fewer."""
    overwrite: bool = False
    """Replace the reference that is already in --out."""

    def __post_init__(self) -> None:
        require((self.corpus is None) != (self.task is None), "A reference needs one of --corpus and --task.")
        require(self.task or not self.data, "--data holds a task's files: give --task too, or use --corpus alone.")
        require(self.column, "--column needs at least one name.")
        require_range("--tokens", self.tokens, 1, MAX_TOKENS)
        require_range("--vocab-size", self.vocab_size, 32, MAX_VOCAB_SIZE)

    @property
    def task_config(self) -> TaskConfig:
        return TaskConfig(**{field.name: getattr(self, field.name) for field in fields(TaskConfig)})


@dataclass(frozen=True)
class BuildConfig:
    """Write a language or a generated task as one config of a Hub-style dataset, keeping the folder's other configs."""

    language: LanguageName
    """NAME[:CONFIG][,key=value...]: a built-in language, FILE.py, a generated task, or text:PATH."""
    out: Path
    """The dataset's folder. The config is written to a sub-folder of it."""
    reference: Path | None = None
    """Take the vocabulary and token frequencies from this folder, made by `prelingual reference`. By default, a
    language follows a Zipf law, and a natural text gets a reference learned from itself.
    """
    tokens: int | None = None
    """The number of tokens in the training split, 100,000,000 by default. The last row is kept whole."""
    seed: int = 0
    """The random seed from which the rows are generated."""
    workers: int = 2
    """The number of threads that generate and write rows. The data is the same for any number."""
    overwrite: bool = False
    """Replace this config if it is already there."""

    def __post_init__(self) -> None:
        require_range("--tokens", self.tokens, 1, MAX_TOKENS)
        require_range("--seed", self.seed, 0, MAX_SEED)
        require_range("--workers", self.workers, 1, 256)
