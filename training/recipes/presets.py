"""The presets: a model size and hyperparameters for each stage, and how flags override them."""

from dataclasses import asdict, dataclass, field, replace
from math import ceil

from prelingual.datasets_scripts.config import PAPER_VOCAB_SIZE
from prelingual.modeling.objectives import CAUSAL, MASK_RATE, MASKED
from prelingual.runs import Json
from prelingual.training.config import FinetuneConfig, TrainingConfig

FLAGS = ("steps", "batch_size", "lr", "dropout", "seed", "optimizer", "grow_rows", "mask_rate")
"""The hyperparameters that a flag of the same name overrides."""


@dataclass(frozen=True, kw_only=True)
class Hyperparameters:
    """How a model is trained. The learning rate warms up linearly, holds, and decays linearly to zero."""

    steps: int
    batch_size: int
    lr: float
    warmup: float
    """The fraction of the steps over which the learning rate rises."""
    decay: float = 1.0
    """The fraction of the steps over which it falls. The decay never starts before the warm-up ends."""
    betas: tuple[float, float] = (0.9, 0.999)
    epsilon: float = 1e-8
    weight_decay: float = 0.01
    """It is not applied to biases and normalisation layers."""
    clip: float = 1.0
    """The largest norm that the gradient may have."""
    dropout: float | None = 0.0
    """None keeps the rates in the model's config."""
    head_dropout: float | None = 0.0
    seed: int = 0
    optimizer: str = "adamw"
    grow_rows: float = 0.0
    mask_rate: float = MASK_RATE

    @property
    def recipe(self) -> Json:
        """The entries for a run's recipe. The last three are left out at their defaults, as stored runs leave them."""
        entries = asdict(self)
        for name in ("optimizer", "grow_rows", "mask_rate"):
            if entries[name] == getattr(Hyperparameters, name):
                del entries[name]
        return entries

    def lr_at(self, done: int) -> float:
        """Return the learning rate of the next step, after `done` steps have been taken."""
        warmup_steps = round(self.warmup * self.steps)
        if done < warmup_steps:
            return self.lr * (done / warmup_steps)
        decay_steps = min(round(self.decay * self.steps), self.steps - warmup_steps)
        return self.lr * min(1, (self.steps - done) / max(decay_steps, 1))

    def with_flags(self, config: TrainingConfig) -> Hyperparameters:
        """Return a copy in which the flags that the user set override the preset's values."""
        flags = {name: getattr(config, name, None) for name in FLAGS}
        flags["head_dropout"] = config.dropout
        return replace(self, **{name: value for name, value in flags.items() if value is not None})


@dataclass(frozen=True, kw_only=True)
class Preset:
    """The defaults that one value of `--preset` stands for."""

    architecture: dict[str, float]
    """The model's sizes, under the names that RoBERTa's config uses."""
    types: frozendict[str, str] = frozendict({MASKED.name: "roberta", CAUSAL.name: "gpt2"})
    """The default architecture for each objective."""
    language: dict[str, int]
    """The default vocabulary size and row lengths of a generated language."""
    pretraining: Hyperparameters
    finetuning: Hyperparameters
    epochs: float
    """The number of fine-tuning epochs. It replaces the `steps` of `finetuning`."""
    by_task: dict[str, Hyperparameters] = field(default_factory=dict)
    """Hyperparameters for particular tasks, used instead of `finetuning` and `epochs`."""

    def finetuning_for(self, config: FinetuneConfig, task: str, rows: int) -> Hyperparameters:
        """Return the hyperparameters for a task with this many training rows, with the flags applied."""
        by_task = {"lm": replace(self.pretraining, grow_rows=0.0), **self.by_task}
        training = by_task.get(task, self.finetuning)
        if config.epochs is not None:
            epochs = config.epochs
        elif training is BALLOUT:
            epochs = BALLOUT_EPOCHS
        elif task in by_task:
            epochs = None  # these hyperparameters give a number of steps
        else:
            epochs = self.epochs
        if config.mode != "full" and training is not BALLOUT:
            training = replace(training, lr=FROZEN_BODY_LR)
        training = training.with_flags(config)
        if epochs is None or config.steps is not None:
            return training
        return replace(training, steps=ceil(epochs * rows / training.batch_size))


def _table_6(lr: float, batch_size: int, steps: int, warmup: int) -> Hyperparameters:
    return Hyperparameters(
        steps=steps, batch_size=batch_size, lr=lr, warmup=warmup / steps, weight_decay=0, head_dropout=0.1
    )


# The fine-tuning hyperparameters of Chiang and Lee 2022, Table 6.
TABLE_6 = frozendict(
    {
        "stsb": _table_6(2e-5, 16, 3598, 214),
        "sst2": _table_6(1e-5, 32, 20935, 1256),
        "mnli": _table_6(3e-5, 128, 10000, 1000),
        "qnli": _table_6(1e-5, 32, 33112, 1986),
        "qqp": _table_6(5e-5, 128, 14000, 1000),
        "mrpc": _table_6(2e-5, 32, 800, 200),
    }
)

# The hyperparameters of Ballout et al. 2023, who take them from Nogueira et al.
BALLOUT = Hyperparameters(
    steps=0, batch_size=128, lr=3e-4, warmup=0, decay=0, weight_decay=5e-5, dropout=None, head_dropout=None
)
BALLOUT_EPOCHS = 20
FROZEN_BODY_LR = 1e-3  # at the learning rates of Table 6, norms and new embeddings would hardly move

SKILLS = ("haystack", "addition", "multiplication", "sorting")
SMALL_SKILLS = dict.fromkeys(
    SKILLS, Hyperparameters(steps=1200, batch_size=48, lr=1e-3, warmup=0.06, decay=0.3, betas=(0.9, 0.98))
)
# Shinnick et al. 2025, but with our linear decay in place of their cosine.
SHINNICK = Hyperparameters(steps=10_000, batch_size=1000, lr=1e-3, warmup=0.05, weight_decay=1e-3)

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
    by_task=SMALL_SKILLS,
)

QUICK = Preset(
    architecture={
        "num_hidden_layers": 3,
        "hidden_size": 128,
        "num_attention_heads": 2,
        "intermediate_size": 128,
        "initializer_range": 0.05,
    },
    types=frozendict({MASKED.name: "modernbert", CAUSAL.name: "llama"}),
    language={"vocab_size": 2000, "min_length": 8, "max_length": 96},
    pretraining=replace(
        TINY.pretraining, steps=1700, batch_size=24, lr=3e-3, optimizer="muon", grow_rows=0.8, mask_rate=0.3
    ),
    finetuning=TINY.finetuning,
    epochs=2,
    by_task={**SMALL_SKILLS, "haystack": replace(SMALL_SKILLS["haystack"], steps=400)},
)

DEFAULT_PRESET = "quick"
PRESETS = frozendict(
    {
        "quick": QUICK,
        "tiny": TINY,
        "small": replace(TINY, architecture={**TINY.architecture, "num_hidden_layers": 3}),
        # Chiang and Lee 2022: section A.1, and Tables 3 and 6.
        "paper": Preset(
            architecture={
                "num_hidden_layers": 8,
                "hidden_size": 512,
                "num_attention_heads": 8,
                "intermediate_size": 2048,
            },
            language={"vocab_size": PAPER_VOCAB_SIZE, "min_length": 100, "max_length": 124},
            pretraining=Hyperparameters(steps=100_000, batch_size=300, lr=5e-5, warmup=0.05, dropout=0.1),
            finetuning=TABLE_6["stsb"],  # STS-B's steps come to 10 epochs, which we use for tasks outside the paper
            epochs=10,
            by_task={
                **TABLE_6,
                "overlap": TABLE_6["stsb"],
                **dict.fromkeys(("listops", "cifar10", "remote-homology"), BALLOUT),
                **dict.fromkeys(SKILLS, SHINNICK),
            },
        ),
    }
)
