"""The flags of the `evaluate`, `baselines`, `probe` and `analyze` commands."""

from dataclasses import dataclass
from pathlib import Path

from prelingual.datasets_scripts.config import TaskConfig
from prelingual.errors import require, require_range
from prelingual.seeds import MAX_SEED

MIN_LENGTH = 5  # one token for each text of a pair, and three special tokens
NEAR = 3
"""A result's `near` is the share of passages whose offset is at most this far from the centre."""
MAX_PASSAGES = 1_000_000
MAX_COMPARED_TOKENS = 100_000_000


@dataclass(frozen=True, kw_only=True)
class EvaluateConfig(TaskConfig):
    """Score a fine-tuned model on a task, or a language model on blimp, zorro or retrieval, and write predictions."""

    model: str
    """A fine-tune run's folder, or a Hub model as ORG/NAME[/SUBFOLDER][@REVISION]."""
    out: Path
    """The folder to write."""
    split: str | None = None
    """The split to score. By default, the splits that fine-tuning scores. GLUE's dev set is `validation`."""
    max_length: int | None = None
    """Truncate rows to this many tokens. By default, the length that was used in fine-tuning."""
    micro_batch: int | None = None
    """The number of rows in one forward pass. By default, it is chosen to suit the device."""
    overwrite: bool = False
    """Replace the run that is in --out."""

    def __post_init__(self) -> None:
        require_range("--max-length", self.max_length, MIN_LENGTH)
        require_range("--micro-batch", self.micro_batch, 1)


@dataclass(frozen=True, kw_only=True)
class BaselinesConfig(TaskConfig):
    """Score simple baselines on a task: the best constant answer, and shortcuts such as a bag of words."""

    out: Path
    """The folder to write."""
    train_rows: int | None = None
    """Fit the baselines on at most this many rows. They are the same rows as with `finetune --train-rows`."""
    train_data: str | None = None
    """For a challenge set, the data of the task to train on, if it is not in --data. `hub` loads it from the Hub."""
    overwrite: bool = False
    """Replace the run that is in --out."""

    def __post_init__(self) -> None:
        require_range("--train-rows", self.train_rows, 2)


@dataclass(frozen=True, kw_only=True)
class ProbeConfig:
    """Find the token in each passage whose prediction depends most on the central token, and plot the distances."""

    model: str
    """A pre-train run's folder, or a masked language model on the Hub."""
    out: Path
    """The folder to write."""
    data: Path | None = None
    """The passages: SQuAD's JSON, a text file with one per line, a table, or a Hub dataset. By default, SQuAD."""
    column: str | None = None
    """The column that holds the passages in a table, if it is not `context` or `text`."""
    reference: Path | None = None
    """Use the tokenizer in this folder, which `prelingual reference` made."""
    passages: int = 1000
    """Use at most this many passages, from the start of the data."""
    min_length: int = 85
    """Skip passages that have fewer tokens than this."""
    max_length: int | None = None
    """Truncate passages to this many tokens. By default, the longest pre-training row (126 for external models)."""
    window: int = 40
    """Test the tokens up to this many positions from the centre."""
    micro_batch: int | None = None
    """The number of rows in one forward pass. By default, it is chosen to suit the device."""
    overwrite: bool = False
    """Replace the run that is in --out."""

    def __post_init__(self) -> None:
        require_range("--passages", self.passages, 1, MAX_PASSAGES)
        require_range("--min-length", self.min_length, 2)
        require_range("--max-length", self.max_length, 2)
        require_range("--window", self.window, 1)
        require_range("--micro-batch", self.micro_batch, 1)


@dataclass(frozen=True, kw_only=True)
class AnalyzeConfig:
    """Score each attention head as previous-token, duplicate-token and induction, and compare two models' layers."""

    model: str
    """A run's folder, or a Hub model as ORG/NAME[/SUBFOLDER][@REVISION]. The steps that a run kept are scored too."""
    out: Path
    """The folder to write."""
    against: str | None = None
    """Compare each layer of --model with each layer of this model, by linear CKA."""
    data: Path | None = None
    """Compare the models on these passages, given as for `prelingual probe`. By default, on the random tokens that
    the heads are scored on, or on SQuAD if the models have different vocabularies."""
    column: str | None = None
    """The column that holds the passages in a table, if it is not `context` or `text`."""
    reference: Path | None = None
    """For a model that `pretrain` made, read the passages with the tokenizer in this folder."""
    tokens: int = 4096
    """Compare the models on about this many tokens."""
    seed: int = 0
    """The seed of the random tokens."""
    overwrite: bool = False
    """Replace the run that is in --out."""

    def __post_init__(self) -> None:
        require_range("--tokens", self.tokens, 100, MAX_COMPARED_TOKENS)
        require_range("--seed", self.seed, 0, MAX_SEED)
        require(
            self.against or not (self.data or self.column or self.reference),
            "--data, --column and --reference give the text on which two models are compared. Add --against MODEL.",
        )
