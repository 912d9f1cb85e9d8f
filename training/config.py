"""The flags of `pretrain` and `finetune`. A flag left as None takes its value from the preset."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from tyro.conf import arg

from prelingual.datasets_scripts.config import MAX_TOKENS, TaskConfig
from prelingual.errors import require, require_range, unknown
from prelingual.evaluation.config import MIN_LENGTH
from prelingual.modeling.objectives import OBJECTIVES
from prelingual.seeds import MAX_SEED

PresetName = Literal["quick", "tiny", "small", "paper"]
Mode = Literal["full", "layernorm", "embeddings"]
MAX_STEPS = 100_000_000
MAX_BATCH = 1_000_000
MAX_LAYERS = 1000
MAX_WIDTH = 65_536


@dataclass(frozen=True, kw_only=True)
class TrainingConfig:
    """The flags that pre-training and fine-tuning share."""

    out: Path | None = None
    """The folder to write the run to. By default, a folder under runs/ that is named after the settings."""
    preset: PresetName | None = None
    """The set of defaults to use. By default, pretrain uses quick, and finetune uses the model's own preset."""
    reference: Path | None = None
    """Take the tokenizer and the token frequencies from this folder, made by `prelingual reference`."""
    steps: int | None = None
    """The number of optimiser steps. Warm-up and decay are scaled in proportion."""
    batch_size: int | None = None
    """The number of rows in each step, summed over all processes."""
    lr: float | None = None
    """The peak learning rate."""
    optimizer: Literal["adamw", "muon"] | None = None
    """muon trains the layers' weight matrices with Muon and everything else with AdamW, at the same learning rate."""
    seed: int = 0
    """The seed for new weights, row order, masking, dropout, and a corpus that is generated from its name."""
    dropout: float | None = None
    """Set every dropout rate in the model to this value."""
    save_every: int | None = None
    """Save a checkpoint to resume from every this many steps. By default, every five minutes."""
    keep_every: int | None = None
    """Keep a copy of the model for analysis every this many steps, in kept/step-N."""
    log_every: int = 20
    """Write a line to metrics.jsonl every this many steps."""
    track: tuple[str, ...] = ()
    """Also log to these trackers of accelerate, such as tensorboard or wandb."""
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    """The precision to compute in. auto uses bf16 if the hardware supports it, and fp32 otherwise."""
    micro_batch: int | None = None
    """The number of rows in each forward pass. It affects memory and speed; gradients still cover the whole batch."""
    compile: Literal["auto", "on", "off"] = "auto"
    """Whether to use torch.compile. auto compiles on a GPU when the run is long enough to repay the time."""
    overwrite: bool = False
    """Replace the run that is already in --out."""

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
    """The language to train on, as NAME[:CONFIG][,key=value...]. NAME is a built-in language, FILE.py, a folder made by
    `prelingual build`, or text:PATH. A+B mixes two languages.
    """
    tokens: int | None = None
    """The number of tokens to generate, or the most to read from a text. By default, 100,000,000."""
    fresh: bool = False
    """Generate as many rows as the run needs, so that it never starts a second epoch. Replaces --tokens."""
    objective: Annotated[str | None, arg(metavar="|".join(OBJECTIVES))] = None
    """mlm predicts masked tokens, and causal predicts each next token. By default, the objective of the architecture or
    of the --from model.
    """
    architecture: Annotated[str | None, arg(metavar="TYPE")] = None
    """The architecture of a new model: any model_type of transformers that has a head for the objective, such as
    modernbert, deberta-v2, llama or qwen3. By default, the preset's.
    """
    layers: int | None = None
    """The number of layers of a new model."""
    width: int | None = None
    """The hidden size of a new model. Its feed-forward layers grow in proportion."""
    heads: int | None = None
    """The number of attention heads of a new model."""
    model_config: Annotated[str | None, arg(metavar="FILE|MODEL")] = None
    """Copy the architecture and size of this config.json or model, with new weights and the language's vocabulary."""
    grow_rows: float | None = None
    """The fraction of the steps over which rows grow from 8 tokens to their full length. 0 turns growth off."""
    mask_rate: float | None = None
    """The fraction of the tokens that the masked objective chooses as targets."""
    output_only: bool = False
    """Put the loss only on the tokens after a row's last separator, such as the result of a procedure."""
    from_: Annotated[str | None, arg(name="from", metavar="MODEL")] = None
    """Continue from this model's weights, with a new optimiser and schedule."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require_range("--tokens", self.tokens, 1, MAX_TOKENS)
        require(not (self.fresh and self.tokens), "Give one of --fresh and --tokens, not both.")
        if self.objective not in (None, *OBJECTIVES):
            raise unknown("objective", str(self.objective), OBJECTIVES)
        require_range("--layers", self.layers, 1, MAX_LAYERS)
        require_range("--width", self.width, 2, MAX_WIDTH)
        require_range("--heads", self.heads, 1, MAX_WIDTH)
        require_range("--grow-rows", self.grow_rows, 0, 1)
        require_range("--mask-rate", self.mask_rate, 0.01, 0.99)


@dataclass(frozen=True, kw_only=True)
class FinetuneConfig(TaskConfig, TrainingConfig):
    """Fine-tune a model on a task and score it. The same command resumes an unfinished run."""

    model: str
    """The model to fine-tune: a run's folder, or a Hub model as ORG/NAME[/SUBFOLDER][@REVISION]."""
    mode: Mode = "full"
    """What to train besides the output layer. full: everything. layernorm: the normalisation layers, saved as an
    adapter. embeddings: newly initialised token embeddings.
    """
    readout: Literal["stock", "mean"] | None = None
    """How a row's prediction is made. stock, the default, uses the model's own sequence classifier. mean averages over
    the row's tokens, and leaves T5's decoder out.
    """
    transfer: Annotated[tuple[str, ...], arg(metavar="PART[=MODEL]...")] = ()
    """Keep only these parts, each from --model or from the model named, and draw all other weights afresh. The parts
    are embeddings, attention, mlp, norms and layer:N, where the first layer is 0.
    """
    reinit: Literal["all", "embeddings", "permute", "shuffle"] | None = None
    """Discard pre-trained weights, as a control. all: train from scratch. embeddings: draw new token embeddings.
    permute: give each token the embedding of another. shuffle: reorder the entries of each weight matrix at random.
    """
    train_rows: int | None = None
    """Train on at most this many rows: a random sample, the same for every model and seed."""
    both_orders: bool = False
    """Also train on each pair with its texts swapped, where their order does not matter. An epoch has both."""
    epochs: float | None = None
    """The number of passes over the training rows. Replaces --steps."""
    max_length: int | None = None
    """Truncate rows to this many tokens. By default, text is cut to 128, and rows of symbols are never cut."""
    validate_every: int | None = None
    """Validate every this many steps, and test the best checkpoint. Only for tasks with a test split. By default, once
    an epoch.
    """
    holdout: float | None = None
    """Hold out this fraction of the training rows, and score it instead of the validation split. Use it to choose
    hyperparameters.
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.steps is None or self.epochs is None, "Give one of --steps and --epochs, not both.")
        require_range("--epochs", self.epochs, 0, 10_000)
        require_range("--max-length", self.max_length, MIN_LENGTH)
        require_range("--validate-every", self.validate_every, 1)
        require_range("--holdout", self.holdout, 0.001, 0.5)
        require_range("--train-rows", self.train_rows, 2)
