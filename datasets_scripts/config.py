"""Settings of the data commands."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Annotated, Literal

from tyro.conf import Positional, arg

from prelingual.errors import require, require_range

PAPER_TOKENS = 100_000_000
PAPER_VOCAB_SIZE = 30_000
MAX_TOKENS = 100_000_000_000
MAX_VOCAB_SIZE = 1_000_000
MAX_SEED = 2**32 - 1

LanguageName = Annotated[Positional[str], arg(metavar="LANG")]


@dataclass(frozen=True)
class LanguagesConfig:
    """List the built-in languages, with their configs and rules."""


@dataclass(frozen=True)
class TasksConfig:
    """List the fine-tuning tasks, with their metrics and sources."""


@dataclass(frozen=True, kw_only=True)
class TaskConfig:
    task: str
    """See `prelingual tasks`."""
    data: Path | None = None
    """The task's folder or file, or a Hub dataset as ORG/NAME[:CONFIG]. Without it, the task's usual source."""
    text_columns: tuple[str, ...] = ()
    """The column of the text, or the two of a pair, if their names are not the usual ones."""
    label_column: str | None = None
    """The column of the labels, if its name is not a usual one."""
    problem: Literal["classification", "regression"] | None = None
    """For custom, where the labels leave it open."""


@dataclass(frozen=True)
class SampleConfig:
    """Print the first training rows of a language."""

    language: LanguageName
    """NAME[:CONFIG][,key=value...], where NAME is a built-in language, FILE.py, a built folder, or text:PATH."""
    rows: int = 5
    """How many rows."""
    seed: int = 0
    """Seed of the corpus."""
    reference: Path | None = None
    """A folder made by `prelingual reference`. Without one, tokens follow the built-in Zipf law."""

    def __post_init__(self) -> None:
        require_range("--rows", self.rows, 1, 1_000_000)
        require_range("--seed", self.seed, 0, MAX_SEED)


@dataclass(frozen=True)
class InspectConfig(SampleConfig):
    """Show rows with arcs between their dependent tokens, rank against frequency, dependency lengths and entropy."""

    rows: int = 2
    """How many rows to show."""
    out: Path | None = None
    """A folder for the same as a picture, and the figures as JSON."""
    overwrite: bool = False
    """Replace the run that is in --out."""

    def __post_init__(self) -> None:
        require_range("--rows", self.rows, 1, 50)
        super().__post_init__()


@dataclass(frozen=True, kw_only=True)
class ReferenceConfig:
    """Make a reference from natural text: a tokenizer with ids in order of frequency, and token counts."""

    out: Path
    """The folder to write."""
    corpus: str | None = None
    """A file or folder (.txt, .txt.gz, .csv, .tsv, .jsonl, .parquet), or a Hub dataset."""
    config: str | None = None
    """The Hub dataset's config."""
    column: tuple[str, ...] = ("text",)
    """The columns of a table that hold the text."""
    task: str | None = None
    """Use this task's training text, in place of --corpus."""
    data: Path | None = None
    """The task's files. Without them it comes from the Hub."""
    text_columns: tuple[str, ...] = ()
    """The task's own columns, as in `prelingual finetune`; so too the next two."""
    label_column: str | None = None
    problem: Literal["classification", "regression"] | None = None
    tokens: int | None = None
    """Stop reading after this many words."""
    vocab_size: int = PAPER_VOCAB_SIZE
    """Pieces in the tokenizer, with the 5 special ones. A small text may yield fewer."""
    overwrite: bool = False
    """Replace the reference that is in --out."""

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
    """Write one config of a dataset in the Hub's layout, beside the folder's other configs."""

    language: LanguageName
    """NAME[:CONFIG][,key=value...]: a built-in language, FILE.py, a generated task, or text:PATH."""
    out: Path
    """The dataset's folder."""
    reference: Path | None = None
    """A folder made by `prelingual reference`. Without one, a language follows a Zipf law and a text makes its own."""
    tokens: int | None = None
    """Training tokens; 100,000,000 if not given. The last row is kept whole."""
    seed: int = 0
    """Seed of the corpus."""
    workers: int = 2
    """Threads that draw and write rows. They never change the data."""
    overwrite: bool = False
    """Replace this config if it is already there."""

    def __post_init__(self) -> None:
        require_range("--tokens", self.tokens, 1, MAX_TOKENS)
        require_range("--seed", self.seed, 0, MAX_SEED)
        require_range("--workers", self.workers, 1, 256)
