"""The benchmarks that speed.py runs: for each piece of work, our command and the commands of its peers.

The word OUT in a command is replaced by a new folder.
"""

import subprocess
import sys
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import product
from pathlib import Path

import torch
from long_rows import MODELS
from plain_languages import RowByRow

from prelingual.datasets_scripts.languages import LANGUAGES
from prelingual.modeling.runtime import has_bf16
from prelingual.training.recipes.presets import PRESETS

GPU = torch.cuda.is_available()
BF16 = has_bf16(torch.device("cuda" if GPU else "cpu"))
OURS = [sys.executable, "-m", "prelingual"]
OUT = ["--out", "OUT"]
AVX2 = {"ONEDNN_MAX_CPU_ISA": "AVX2", "ATEN_CPU_CAPABILITY": "avx2", "MKL_ENABLE_INSTRUCTIONS": "AVX2"}
TRAINERS = {
    "`Trainer`, tuned": [],
    "`Trainer`, tuned, with our allocator settings": ["--tune-allocator"],
    "`Trainer`, tuned and compiled": ["--compile", "--pad-to", 8],  # padding limits the shapes to compile
    "`Trainer` at its defaults": ["--precision", "fp32"],
    "`run_glue.py`'s defaults": ["--precision", "fp32", "--pad-to", 128],
    "`Trainer`, with our allocator settings and torch's Muon": ["--tune-allocator", "--torch-muon"],
    "`Trainer`, compiled, with our allocator settings": ["--tune-allocator", "--compile", "--pad-to", 8],
}
TUNED, ALLOCATOR, COMPILED, DEFAULTS, RUN_GLUE, TORCH_MUON, COMPILED_ALLOCATOR = TRAINERS


@dataclass
class Benchmark:
    """One piece of work: our command line, and its peers' command lines by name."""

    title: str
    ours: list
    peers: dict
    units: tuple = ("s",)
    environment: dict = field(default_factory=dict)


def script(name):
    return [sys.executable, Path(__file__).with_name(name)]


class SharedInputs:
    """The corpora and models that both sides of a benchmark use. Each is made once, when it is first needed."""

    def __init__(self, folder, data):
        self.folder = folder
        self.data = ["--data", data] if data else []
        self.make = cache(self._make)

    def _make(self, name, *flags):
        """Run a prelingual command that writes to the sub-folder `name`, and return that folder."""
        subprocess.run([*OURS, *map(str, flags), "--out", self.folder / name], check=True, capture_output=True)
        return self.folder / name

    def corpus(self, preset):
        shape = "".join(f",{key}={value}" for key, value in PRESETS[preset].language.items())
        return self.make(
            f"rows-{preset}", "build", f"flat-parentheses:L128{shape}", "--tokens", 10 ** (7 if GPU else 6)
        )

    def untrained(self, preset, architecture="roberta", size=()):
        flags = ["--language", self.corpus(preset), "--preset", preset, "--architecture", architecture, *size]
        return self.make("-".join(map(str, [preset, architecture, *size])), "pretrain", *flags, "--steps", 0)

    def untrained_quick(self, architecture, size=()):
        """An untrained `quick` model with a text tokenizer."""
        reference = self.make("small-reference", "reference", "--task", "stsb", "--vocab-size", 2000, *self.data)
        flags = ["--reference", reference, "--architecture", architecture, *size, "--steps", 0]
        return self.make("-".join(map(str, ["text", architecture, *size])), "pretrain", *flags)

    @cached_property
    def reference(self):
        return self.make("reference", "reference", "--task", "qnli", *self.data)

    @cached_property
    def text_model(self):
        """An untrained `paper` model with a text tokenizer, which uses only a part of the model's vocabulary."""
        for file in self.reference.glob("tokenizer*.json"):
            (self.untrained("paper") / file.name).write_bytes(file.read_bytes())
        return self.untrained("paper")


def training(title, ours, stock, peers, batch, warmup_steps, timed_steps, precision=None, **options):
    """Build a training benchmark in which both sides have the same weights, rows, batch size, optimiser and dropout."""
    if GPU:
        warmup_steps, timed_steps = 100, 200
    shared = ["--batch-size", batch, "--precision", precision or ("bf16" if BF16 else "fp32"), *OUT]

    def steps(peer=None):
        # On a CPU these two peers would take minutes, so they get fewer steps.
        divisor = 1 if GPU else {DEFAULTS: 4, RUN_GLUE: 8}.get(peer, 1)
        return ["--steps", (warmup_steps + timed_steps) // divisor, "--log-every", warmup_steps // divisor]

    peers = [peer for peer in peers if not (GPU and peer == ALLOCATOR and TUNED in peers)]
    sides = {peer: [*script("stock_training.py"), *stock, *shared, *steps(peer), *TRAINERS[peer]] for peer in peers}
    return Benchmark(title, [*OURS, *ours, *shared, *steps()], sides, **{"units": ("tokens/s",), **options})


def pretraining(
    inputs, title, preset, peers, batch, warmup_steps, timed_steps, architecture="roberta", size=(), **options
):
    ours = ["pretrain", "--language", inputs.corpus(preset), "--preset", preset, "--architecture", architecture, *size]
    ours += ["--grow-rows", 0]  # so that both sides have the same rows
    if (
        GPU and BF16 and preset == "paper"
    ):  # a run of the paper's length would be compiled by default, but this short one would not
        ours += ["--compile", "on"]
    stock = [
        "--model",
        inputs.untrained(preset, architecture, size),
        "--corpus",
        inputs.corpus(preset),
        "--preset",
        preset,
    ]
    return training(title, ours, stock, peers, batch, warmup_steps, timed_steps, **options)


def paper(inputs):
    peers = [TUNED, COMPILED, ALLOCATOR, DEFAULTS]
    batch = 300 if GPU else 32
    units = ("tokens/s",) if GPU else ("tokens/s", "MB")
    yield pretraining(inputs, "Pre-training `paper`", "paper", peers, batch, 4, 8, units=units)


def without_bf16(inputs):
    if not GPU:
        title, peers = "Pre-training `paper`, AVX2", [TUNED, ALLOCATOR]
        yield pretraining(inputs, title, "paper", peers, 32, 2, 4, precision="fp32", environment=AVX2)


def quick(inputs):
    batch = PRESETS["quick"].pretraining.batch_size
    peers = [ALLOCATOR, COMPILED_ALLOCATOR, *([TORCH_MUON] if BF16 else [])]  # torch's Muon needs bf16
    for architecture in PRESETS["quick"].types.values():
        yield pretraining(
            inputs, f"Pre-training `quick`, `{architecture}`", "quick", peers, batch, 40, 80, architecture
        )
        title, model = f"Fine-tuning `quick`, `{architecture}`", inputs.untrained_quick(architecture)
        yield finetuning(inputs, title, model, "stsb", "full", peers[:2], 32, 40, 80, "quick")


def other_sizes(inputs):
    """The architectures of `quick`, at a size that nothing was tuned for."""
    size = ("--layers", 4, "--width", 256, "--heads", 4)
    for architecture in PRESETS["quick"].types.values():
        title = f"`{architecture}`, 4 layers of 256"
        yield pretraining(inputs, f"Pre-training {title}", "quick", [ALLOCATOR], 32, 5, 15, architecture, size)
        model = inputs.untrained_quick(architecture, size)
        yield finetuning(inputs, f"Fine-tuning {title}", model, "qnli", "full", [ALLOCATOR], 16, 5, 15, "quick")


def whole_runs(inputs):
    command = [*OURS, "pretrain", "--language", "flat-parentheses:L128", *OUT]
    peers, one_core = {"A whole `tiny` one": [*command, "--preset", "tiny"]}, {"OMP_NUM_THREADS": "1"}
    yield Benchmark("A whole `quick` pre-training", command, peers, ("processor s",), one_core)


def tiny(inputs):
    yield pretraining(inputs, "Pre-training `tiny`", "tiny", [TUNED, ALLOCATOR], 40, 40, 80)


def causal(inputs):
    for architecture in ("gpt2", "gpt-neox"):
        title, peers = f"Pre-training `tiny`, `{architecture}`", [TUNED, COMPILED, ALLOCATOR]
        yield pretraining(inputs, title, "tiny", peers, 40, 40, 80, architecture)


def finetuning(inputs, title, model, task, mode, peers, batch, warmup_steps, timed_steps, preset="paper"):
    flags = ["--model", model, "--task", task, "--mode", mode, "--preset", preset, *inputs.data]
    # Scoring has its own benchmark, so only a few rows are held out to score here.
    return training(title, ["finetune", *flags, "--holdout", 0.002], flags, peers, batch, warmup_steps, timed_steps)


def glue(inputs):
    for task, batch in {"stsb": 16, "sst2": 32, "qnli": 32}.items():
        title, peers = f"Fine-tuning `paper` on `{task}`", [TUNED, ALLOCATOR, RUN_GLUE]
        yield finetuning(inputs, title, inputs.text_model, task, "full", peers, batch, 8, 16)


def architectures(inputs):
    for model in (model for model in MODELS if "t5-base" not in model):
        for mode in ("full", "layernorm"):
            title = f"`{model.split('/')[1]}` on `stsb`, `{mode}`"
            yield finetuning(inputs, title, model, "stsb", mode, [TUNED, ALLOCATOR], 16, 3, 6)


def build(inputs):
    for name, language in LANGUAGES.items():
        reference = ["--reference", inputs.reference] if language.needs_reference else []
        built = inputs.make(name, "build", name, *reference)
        plain = [*script("plain_languages.py"), *reference, *OUT]
        peers = {"A row at a time": [*plain, "--draw", name]} if hasattr(RowByRow, name.replace("-", "_")) else {}
        peers["Writing rows that are ready"] = [*plain, "--write", built]
        yield Benchmark(f"`build {name}`", [*OURS, "build", name, *reference, *OUT], peers, ("tokens/s",))


def scoring(inputs):
    tuned = inputs.make("tuned", "finetune", "--model", inputs.text_model, "--task", "stsb", "--steps", 0, *inputs.data)
    for command, flags in {
        "evaluate": ["--model", tuned, "--task", "stsb", *inputs.data],
        "probe": ["--model", inputs.text_model, "--passages", 200 if GPU else 2, *inputs.data],
    }.items():
        peers = {"Batched stock forward passes": [*script("stock_scoring.py"), command, *flags]}
        yield Benchmark(f"`{command}`", [*OURS, command, *flags, *OUT], peers)


def grammar(inputs):
    for model, task in product(("openai-community/gpt2", "distilbert/distilbert-base-uncased"), ("blimp", "zorro")):
        if task == "blimp" or inputs.data:  # Zorro is not on the Hub
            flags = ["--model", model, "--task", task, *inputs.data]
            peers = {"Batched stock forward passes": [*script("stock_scoring.py"), "pairs", *flags]}
            yield Benchmark(f"`{model.split('/')[1]}` on `{task}`", [*OURS, "evaluate", *flags, *OUT], peers)


def starting(inputs):
    for arguments in ("--help", "languages", "pretrain --stpes 3"):
        yield Benchmark(
            f"`{arguments}`", [*OURS, *arguments.split()], {"`import torch`": [sys.executable, "-c", "import torch"]}
        )


BENCHMARKS = {
    each.__name__: each
    for each in (
        quick,
        other_sizes,
        whole_runs,
        paper,
        without_bf16,
        tiny,
        causal,
        glue,
        architectures,
        build,
        scoring,
        grammar,
        starting,
    )
}
