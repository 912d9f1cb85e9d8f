"""Settings of the scoring command."""

from dataclasses import dataclass
from pathlib import Path

from prelingual.errors import require_range

MIN_LENGTH = 5  # a token of each text, and three special ones


@dataclass(frozen=True, kw_only=True)
class EvaluateConfig:
    """Score a fine-tuned model on one split of a task, and write its predictions."""

    model: str
    """A fine-tune run's folder, or a Hub model as ORG/NAME[@REVISION]."""
    task: str
    """See `prelingual tasks`."""
    out: Path
    """The folder to write."""
    data: Path | None = None
    """The task's folder, or the one file to score. Without it the task comes from the Hub, or is generated."""
    split: str = "validation"
    """GLUE's dev set is `validation`."""
    max_length: int | None = None
    """Tokens to cut a row to; as in fine-tuning if not given."""
    micro_batch: int | None = None
    """Rows at a time; chosen from the device if not given."""
    overwrite: bool = False
    """Replace the run that is in --out."""

    def __post_init__(self) -> None:
        require_range("--max-length", self.max_length, MIN_LENGTH)
        require_range("--micro-batch", self.micro_batch, 1)
