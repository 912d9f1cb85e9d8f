# Written by docs/generate.py from the commands' configs.
from collections.abc import Sequence
from os import PathLike
from typing import Literal

from prelingual.datasets_scripts.inspection import Inspection as Inspection
from prelingual.errors import InputError as InputError
from prelingual.errors import RunError as RunError
from prelingual.runs import Outcome as Outcome
from prelingual.studies.report.write_report import Report as Report

__version__: str
_Path = str | PathLike[str]

def languages() -> None:
    """List the built-in languages, with their configs and rules."""

def tasks() -> None:
    """List the fine-tuning tasks, with their metrics and sources."""

def sample(language: _Path, rows: int = 5, seed: int = 0, reference: _Path | None = None) -> list[list[int]]:
    """Print the first training rows of a language."""

def inspect(
    language: _Path,
    rows: int = 2,
    seed: int = 0,
    reference: _Path | None = None,
    out: _Path | None = None,
    overwrite: bool = False,
) -> Inspection:
    """Show a language's rows with arcs between dependent tokens, its token frequencies, arc lengths and entropy."""

def reference(
    *,
    out: _Path,
    corpus: _Path | None = None,
    config: str | None = None,
    column: Sequence[str] = ("text",),
    task: str | None = None,
    data: _Path | None = None,
    text_columns: Sequence[str] = (),
    label_column: str | None = None,
    problem: Literal["classification", "regression"] | None = None,
    missing_label: str | None = None,
    decimal_mark: Literal["point", "comma"] | None = None,
    tokens: int | None = None,
    vocab_size: int = 30000,
    overwrite: bool = False,
) -> Outcome:
    """Make a reference from natural text: a tokenizer with ids in order of frequency, and token counts."""

def build(
    language: _Path,
    out: _Path,
    reference: _Path | None = None,
    tokens: int | None = None,
    seed: int = 0,
    workers: int = 2,
    overwrite: bool = False,
) -> Outcome:
    """Write a language or a generated task as one config of a Hub-style dataset, keeping the folder's other configs."""

def pretrain(
    *,
    out: _Path | None = None,
    preset: Literal["quick", "tiny", "small", "paper"] | None = None,
    reference: _Path | None = None,
    steps: int | None = None,
    batch_size: int | None = None,
    lr: float | None = None,
    optimizer: Literal["adamw", "muon"] | None = None,
    seed: int = 0,
    dropout: float | None = None,
    save_every: int | None = None,
    keep_every: int | None = None,
    log_every: int = 20,
    track: Sequence[str] = (),
    precision: Literal["auto", "fp32", "bf16"] = "auto",
    micro_batch: int | None = None,
    compile: Literal["auto", "on", "off"] = "auto",
    overwrite: bool = False,
    language: _Path = "nesting-parentheses",
    tokens: int | None = None,
    fresh: bool = False,
    objective: str | None = None,
    architecture: str | None = None,
    layers: int | None = None,
    width: int | None = None,
    heads: int | None = None,
    model_config: str | None = None,
    grow_rows: float | None = None,
    mask_rate: float | None = None,
    output_only: bool = False,
    from_: _Path | None = None,
) -> Outcome:
    """Pre-train a model on a language. The same command resumes an unfinished run."""

def finetune(
    *,
    out: _Path | None = None,
    preset: Literal["quick", "tiny", "small", "paper"] | None = None,
    reference: _Path | None = None,
    steps: int | None = None,
    batch_size: int | None = None,
    lr: float | None = None,
    optimizer: Literal["adamw", "muon"] | None = None,
    seed: int = 0,
    dropout: float | None = None,
    save_every: int | None = None,
    keep_every: int | None = None,
    log_every: int = 20,
    track: Sequence[str] = (),
    precision: Literal["auto", "fp32", "bf16"] = "auto",
    micro_batch: int | None = None,
    compile: Literal["auto", "on", "off"] = "auto",
    overwrite: bool = False,
    task: str,
    data: _Path | None = None,
    text_columns: Sequence[str] = (),
    label_column: str | None = None,
    problem: Literal["classification", "regression"] | None = None,
    missing_label: str | None = None,
    decimal_mark: Literal["point", "comma"] | None = None,
    model: _Path,
    mode: Literal["full", "layernorm", "embeddings"] = "full",
    readout: Literal["stock", "mean"] | None = None,
    transfer: Sequence[str] = (),
    reinit: Literal["all", "embeddings", "permute", "shuffle"] | None = None,
    train_rows: int | None = None,
    both_orders: bool = False,
    epochs: float | None = None,
    max_length: int | None = None,
    validate_every: int | None = None,
    holdout: float | None = None,
) -> Outcome:
    """Fine-tune a model on a task and score it. The same command resumes an unfinished run."""

def evaluate(
    *,
    task: str,
    data: _Path | None = None,
    text_columns: Sequence[str] = (),
    label_column: str | None = None,
    problem: Literal["classification", "regression"] | None = None,
    missing_label: str | None = None,
    decimal_mark: Literal["point", "comma"] | None = None,
    model: _Path,
    out: _Path,
    split: str | None = None,
    max_length: int | None = None,
    micro_batch: int | None = None,
    overwrite: bool = False,
) -> Outcome:
    """Score a fine-tuned model on a task, or a language model on blimp, zorro or retrieval, and write predictions."""

def baselines(
    *,
    task: str,
    data: _Path | None = None,
    text_columns: Sequence[str] = (),
    label_column: str | None = None,
    problem: Literal["classification", "regression"] | None = None,
    missing_label: str | None = None,
    decimal_mark: Literal["point", "comma"] | None = None,
    out: _Path,
    train_rows: int | None = None,
    train_data: str | None = None,
    overwrite: bool = False,
) -> Outcome:
    """Score simple baselines on a task: the best constant answer, and shortcuts such as a bag of words."""

def probe(
    *,
    model: _Path,
    out: _Path,
    data: _Path | None = None,
    column: str | None = None,
    reference: _Path | None = None,
    passages: int = 1000,
    min_length: int = 85,
    max_length: int | None = None,
    window: int = 40,
    micro_batch: int | None = None,
    overwrite: bool = False,
) -> Outcome:
    """Find the token in each passage whose prediction depends most on the central token, and plot the distances."""

def analyze(
    *,
    model: _Path,
    out: _Path,
    against: _Path | None = None,
    data: _Path | None = None,
    column: str | None = None,
    reference: _Path | None = None,
    tokens: int = 4096,
    seed: int = 0,
    overwrite: bool = False,
) -> Outcome:
    """Score each attention head as previous-token, duplicate-token and induction, and compare two models' layers."""

def study(
    study: _Path,
    data: _Path | None = None,
    source: Sequence[str] = (),
    out: _Path | None = None,
    executor: Literal["local", "slurm"] = "local",
    jobs: int | None = None,
    site: _Path | None = None,
    dry_run: bool = False,
    overwrite: bool = False,
) -> Report | None:
    """Run every arm of a study on every task and seed, and write a report. Finished runs are not repeated."""

def report(folder: _Path) -> Report:
    """Write a study's report from the runs that have finished. It needs no data and no study file."""

def publish(
    folder: _Path,
    repo: str,
    public: bool = False,
    license: str | None = None,
    dry_run: bool = False,
    suffix: str | None = None,
    base: _Path | None = None,
    scratch: _Path | None = None,
    data: _Path | None = None,
    reference: _Path | None = None,
    tokens: int | None = None,
    overwrite: bool = False,
    overwrite_card: bool = False,
    word_pairs: bool = False,
) -> list[str]:
    """Upload a dataset, a model or a whole study to the Hub, with cards. Run it again to resume an upload."""
