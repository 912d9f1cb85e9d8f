"""Settings of the training commands. A setting left as None comes from the preset."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from tyro.conf import arg

from prelingual.datasets_scripts.config import MAX_SEED, MAX_TOKENS, TaskConfig
from prelingual.errors import require, require_range, unknown
from prelingual.evaluation.config import MIN_LENGTH
from prelingual.modeling.architectures import PRETRAINABLE
from prelingual.modeling.objectives import OBJECTIVES

PresetName = Literal["tiny", "small", "paper"]
Mode = Literal["full", "layernorm", "embeddings"]
MAX_STEPS = 100_000_000
MAX_BATCH = 1_000_000


@dataclass(frozen=True, kw_only=True)
class TrainingConfig:
    out: Path | None = None
    """The run's folder; one under runs/, named after the recipe, if not given."""
    preset: PresetName | None = None
    """The recipe. If not given: tiny to pre-train, and the model's own to fine-tune."""
    reference: Path | None = None
    """A folder made by `prelingual reference`: token frequencies, and the tokenizer."""
    steps: int | None = None
    """Optimiser steps. Warm-up and decay keep their shares of them."""
    batch_size: int | None = None
    """Rows in a step, over all processes."""
    lr: float | None = None
    """The peak learning rate."""
    seed: int = 0
    """Of new weights, the order of rows, masks and dropout, and of a corpus given by name."""
    dropout: float | None = None
    """Everywhere in the model."""
    save_every: int | None = None
    """Steps between the checkpoints that a run resumes from; every five minutes if not given."""
    keep_every: int | None = None
    """Steps between models kept for analysis, in kept/step-N."""
    log_every: int = 20
    """Steps between lines of metrics.jsonl."""
    track: tuple[str, ...] = ()
    """accelerate's trackers to log to as well, such as tensorboard or wandb."""
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    """auto is bf16 where the hardware has it."""
    micro_batch: int | None = None
    """Rows that a process takes at a time. It changes memory and speed, not the mathematics."""
    compile: Literal["auto", "on", "off"] = "auto"
    """auto compiles on a GPU, when the run is long enough to repay it."""
    overwrite: bool = False
    """Replace the run that is in --out."""

    def __post_init__(self) -> None:
        require_range("--steps", self.steps, 0, MAX_STEPS)
        require_range("--batch-size", self.batch_size, 1, MAX_BATCH)
        require_range("--lr", self.lr, 0)
        require(self.lr != 0, "--lr must be above 0.")
        require_range("--seed", self.seed, 0, MAX_SEED)
        require_range("--dropout", self.dropout, 0, 0.99)
        for name in ("save_every", "keep_every", "log_every", "micro_batch"):
            require_range(f"--{name.replace('_', '-')}", getattr(self, name), 1)


@dataclass(frozen=True, kw_only=True)
class PretrainConfig(TrainingConfig):
    """Pre-train a model on a language. The same command resumes an unfinished run."""

    language: str = "nesting-parentheses"
    """NAME[:CONFIG][,key=value...]: built in, FILE.py, a built folder, or text:PATH. A+B is a mixture."""
    tokens: int | None = None
    """The size of a corpus given by name, or the most to take of a text; 100,000,000 if not given."""
    fresh: bool = False
    """In place of --tokens: draw as many rows as the run needs, so that no epoch repeats them."""
    objective: Annotated[str | None, arg(metavar="|".join(OBJECTIVES))] = None
    """Predict masked tokens, or each next one. If not given: that of the architecture, or of the --from model."""
    architecture: Annotated[str | None, arg(metavar="|".join(PRETRAINABLE))] = None
    """Of a new model. If not given: roberta, or gpt2 for --objective causal."""
    from_: Annotated[str | None, arg(name="from", metavar="MODEL")] = None
    """Continue from this model's weights, with a new optimiser and schedule."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require_range("--tokens", self.tokens, 1, MAX_TOKENS)
        require(not (self.fresh and self.tokens), "Give one of --fresh and --tokens, not both.")
        for flag, choices in {"objective": OBJECTIVES, "architecture": PRETRAINABLE}.items():
            if getattr(self, flag) not in (None, *choices):
                raise unknown(flag, getattr(self, flag), choices)


@dataclass(frozen=True, kw_only=True)
class FinetuneConfig(TaskConfig, TrainingConfig):
    """Fine-tune a model on a task and score it. The same command resumes an unfinished run."""

    model: str
    """A run's folder, or a Hub model as ORG/NAME[@REVISION]."""
    mode: Mode = "full"
    """What is trained besides the output layer: everything, the norms (as an adapter), or new token embeddings."""
    readout: Literal["stock", "mean"] | None = None
    """The model's own classifier, if not given; or the mean over tokens, which leaves T5's decoder out."""
    reinit: Literal["all", "embeddings", "permute"] | None = None
    """A control. all: train from scratch. embeddings: new token embeddings. permute: each token gets another's."""
    train_rows: int | None = None
    """Train on at most this many rows: a random sample, the same for every model and seed."""
    both_orders: bool = False
    """Also train on each pair with its texts swapped, where their order does not matter. An epoch has both."""
    epochs: float | None = None
    """Passes over the training rows, in place of --steps."""
    max_length: int | None = None
    """Tokens to cut a row to. If not given, text is cut to 128, and symbols are never cut."""
    validate_every: int | None = None
    """For a task with a test split: steps between validation scores, whose best is tested. An epoch if not given."""
    holdout: float | None = None
    """Hold out this share of the training rows and score those, not the validation split: for choosing settings."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.steps is None or self.epochs is None, "Give one of --steps and --epochs, not both.")
        require_range("--epochs", self.epochs, 0, 10_000)
        require_range("--max-length", self.max_length, MIN_LENGTH)
        require_range("--validate-every", self.validate_every, 1)
        require_range("--holdout", self.holdout, 0.001, 0.5)
        require_range("--train-rows", self.train_rows, 2)
