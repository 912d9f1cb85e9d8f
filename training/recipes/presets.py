"""The recipes, and how flags change them."""

from dataclasses import dataclass, field, replace
from math import ceil

from prelingual.datasets_scripts.config import PAPER_VOCAB_SIZE
from prelingual.training.config import FinetuneConfig, TrainingConfig


@dataclass(frozen=True, kw_only=True)
class Hyperparameters:
    """AdamW on a schedule that rises, holds, and falls to zero."""

    steps: int
    batch_size: int
    lr: float
    warmup: float
    """The share of the steps over which the rate rises."""
    decay: float = 1.0
    """The share over which it falls; at most all that follows the warm-up."""
    betas: tuple[float, float] = (0.9, 0.999)
    epsilon: float = 1e-8
    weight_decay: float = 0.01
    """Not on biases and norms."""
    clip: float = 1.0
    dropout: float | None = 0.0
    """None leaves the model's own."""
    head_dropout: float | None = 0.0
    seed: int = 0

    def lr_at(self, done: int) -> float:
        """The rate of the step that follows `done` others."""
        rising = round(self.warmup * self.steps)
        falling = min(round(self.decay * self.steps), self.steps - rising)
        return self.lr * (done / rising if done < rising else min(1, (self.steps - done) / max(falling, 1)))

    def with_flags(self, config: TrainingConfig) -> Hyperparameters:
        flags = {name: getattr(config, name) for name in ("steps", "batch_size", "lr", "dropout", "seed")}
        flags["head_dropout"] = config.dropout
        return replace(self, **{name: value for name, value in flags.items() if value is not None})


@dataclass(frozen=True, kw_only=True)
class Preset:
    architecture: dict[str, float]
    language: dict[str, int]
    """For a language given by name."""
    pretraining: Hyperparameters
    finetuning: Hyperparameters
    epochs: float
    """It decides the steps of fine-tuning."""
    by_task: dict[str, Hyperparameters] = field(default_factory=dict)
    """Recipes of their own."""

    def finetuning_for(self, config: FinetuneConfig, task: str, rows: int) -> Hyperparameters:
        own = {"lm": self.pretraining, **self.by_task}
        training = own.get(task, self.finetuning)
        usual = BALLOUT_EPOCHS if training is BALLOUT else None if task in own else self.epochs
        if config.mode != "full" and training is not BALLOUT:
            training = replace(training, lr=FROZEN_BODY_LR)
        training, epochs = training.with_flags(config), usual if config.epochs is None else config.epochs
        if epochs is None or config.steps is not None:
            return training
        return replace(training, steps=ceil(epochs * rows / training.batch_size))


def _table_6(lr: float, batch_size: int, steps: int, warmup: int) -> Hyperparameters:
    return Hyperparameters(
        steps=steps, batch_size=batch_size, lr=lr, warmup=warmup / steps, weight_decay=0, head_dropout=0.1
    )


TABLE_6 = {
    "stsb": _table_6(2e-5, 16, 3598, 214),
    "sst2": _table_6(1e-5, 32, 20935, 1256),
    "mnli": _table_6(3e-5, 128, 10000, 1000),
    "qnli": _table_6(1e-5, 32, 33112, 1986),
    "qqp": _table_6(5e-5, 128, 14000, 1000),
    "mrpc": _table_6(2e-5, 32, 800, 200),
}

# Ballout et al. 2023, who take it from Nogueira et al.
BALLOUT = Hyperparameters(
    steps=0, batch_size=128, lr=3e-4, warmup=0, decay=0, weight_decay=5e-5, dropout=None, head_dropout=None
)
BALLOUT_EPOCHS = 20
FROZEN_BODY_LR = 1e-3  # at Table 6's rates, norms and new embeddings would hardly move

TINY = Preset(
    architecture={
        "num_hidden_layers": 2,
        "hidden_size": 128,
        "num_attention_heads": 4,
        "intermediate_size": 512,
        # RoBERTa's 0.02 suits a width of 768. At 128, attention stays flat for thousands of steps.
        "initializer_range": 0.05,
    },
    language={"vocab_size": 2000, "min_length": 8, "max_length": 48},
    pretraining=Hyperparameters(steps=3000, batch_size=40, lr=1.5e-3, warmup=0.06, decay=0.3, betas=(0.9, 0.98)),
    finetuning=Hyperparameters(steps=0, batch_size=32, lr=3e-4, warmup=0.06, decay=0.3, betas=(0.9, 0.98)),
    epochs=3,
)

PRESETS = {
    "tiny": TINY,
    "small": replace(TINY, architecture={**TINY.architecture, "num_hidden_layers": 3}),
    # Chiang and Lee 2022: section A.1, and Tables 3 and 6.
    "paper": Preset(
        architecture={"num_hidden_layers": 8, "hidden_size": 512, "num_attention_heads": 8, "intermediate_size": 2048},
        language={"vocab_size": PAPER_VOCAB_SIZE, "min_length": 100, "max_length": 124},
        pretraining=Hyperparameters(steps=100_000, batch_size=300, lr=5e-5, warmup=0.05, dropout=0.1),
        finetuning=TABLE_6["stsb"],  # which is 10 epochs, and so serves the tasks that the paper leaves out
        epochs=10,
        by_task={
            **TABLE_6,
            "overlap": TABLE_6["stsb"],
            **dict.fromkeys(("listops", "cifar10", "remote-homology"), BALLOUT),
        },
    ),
}
