"""Settings of the commands that measure and publish."""

from dataclasses import dataclass
from pathlib import Path

from prelingual.datasets_scripts.config import TaskConfig
from prelingual.errors import require_range

MIN_LENGTH = 5  # a token of each text, and three special ones
MAX_PASSAGES = 1_000_000


@dataclass(frozen=True, kw_only=True)
class EvaluateConfig(TaskConfig):
    """Score a fine-tuned model on a task, and write its predictions."""

    model: str
    """A fine-tune run's folder, or a Hub model as ORG/NAME[@REVISION]."""
    out: Path
    """The folder to write."""
    split: str | None = None
    """Those that fine-tuning scores, if not given. GLUE's dev set is `validation`."""
    max_length: int | None = None
    """Tokens to cut a row to; as in fine-tuning if not given."""
    micro_batch: int | None = None
    """Rows at a time; chosen from the device if not given."""
    overwrite: bool = False
    """Replace the run that is in --out."""

    def __post_init__(self) -> None:
        require_range("--max-length", self.max_length, MIN_LENGTH)
        require_range("--micro-batch", self.micro_batch, 1)


@dataclass(frozen=True, kw_only=True)
class BaselinesConfig(TaskConfig):
    """Score the best constant answer and the task's shortcuts, such as a bag of words."""

    out: Path
    """The folder to write."""
    train_rows: int | None = None
    """Learn from at most this many rows: the same ones as `finetune --train-rows`."""
    train_data: str | None = None
    """For a challenge set: the data of the task that it tests, if not in --data. `hub` is its usual source."""
    overwrite: bool = False
    """Replace the run that is in --out."""

    def __post_init__(self) -> None:
        require_range("--train-rows", self.train_rows, 2)


@dataclass(frozen=True, kw_only=True)
class ProbeConfig:
    """Find, in each passage, the token whose prediction leans most on the central one, and plot how far away it is."""

    model: str
    """A pre-train run's folder, or a masked language model on the Hub."""
    out: Path
    """The folder to write."""
    data: Path | None = None
    """SQuAD's JSON, text with a passage to a line, a table, or a Hub dataset. SQuAD from the Hub if not given."""
    column: str | None = None
    """A table's column of passages, if it is not `context` or `text`."""
    reference: Path | None = None
    """A folder made by `prelingual reference`, for its tokenizer."""
    passages: int = 1000
    """At most this many, from the start."""
    min_length: int = 85
    """Passages of fewer tokens are left out."""
    max_length: int | None = None
    """Tokens to cut a passage to. If not given: the longest row of its pre-training, or 126 for another's model."""
    window: int = 40
    """How far from the centre to look."""
    micro_batch: int | None = None
    """Rows at a time; chosen from the device if not given."""
    overwrite: bool = False
    """Replace the run that is in --out."""

    def __post_init__(self) -> None:
        require_range("--passages", self.passages, 1, MAX_PASSAGES)
        require_range("--min-length", self.min_length, 2)
        require_range("--max-length", self.max_length, 2)
        require_range("--window", self.window, 1)
        require_range("--micro-batch", self.micro_batch, 1)
