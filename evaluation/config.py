"""Settings of the commands that measure and publish."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from tyro.conf import Positional, arg

from prelingual.datasets_scripts.config import TaskConfig
from prelingual.errors import require, require_range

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


@dataclass(frozen=True)
class PublishConfig:
    """Put a dataset, a model or a whole study on the Hub, with cards. The same command finishes what was cut off."""

    folder: Annotated[Positional[Path], arg(metavar="DIR")]
    """A folder of build, pretrain, finetune or study. Or a study's name or file, for its languages alone."""
    repo: str
    """ORG/NAME. A study's models are ORG/NAME-ARM and so on, and its languages ORG/LANGUAGE."""
    public: bool = False
    """Make new repositories public, and allow changes to public ones."""
    license: str | None = None
    """The Hub's id of a licence, such as cc-by-4.0. None is stated unless you choose one."""
    dry_run: bool = False
    """Show the repositories, files, sizes and cards. It does not look at --repo, and builds and writes nothing."""
    suffix: str | None = None
    """For a dataset: publish each config as CONFIG-SUFFIX, beside other rows of the same config."""
    base: str | None = None
    """For a fine-tuned or continued model: the published copy of the local model that it started from."""
    scratch: Path | None = None
    """For a fine-tuned model: a run with --reinit all, for its card to compare with."""
    data: Path | None = None
    """For a study's languages: the folder that `study --data` would take."""
    overwrite: bool = False
    """Replace another model or other files in the repository. Tagged rows are never replaced."""
    overwrite_card: bool = False
    """Replace a card that was edited on the Hub."""
    word_pairs: bool = False
    """Also send a reference's bi-gram counts, and the rows of bigram. Rare pairs give away phrases of its text."""

    def __post_init__(self) -> None:
        require(re.fullmatch(r"[^/@]+/[^/@]+", self.repo), f"--repo takes ORG/NAME, not {self.repo!r}.")
        for flag in ("license", "suffix"):
            value = getattr(self, flag)
            require(
                value is None or re.fullmatch(r"[A-Za-z0-9]+([._-][A-Za-z0-9]+)*", value),
                f"--{flag} takes letters and digits with dots or hyphens between them, not {value!r}.",
            )
